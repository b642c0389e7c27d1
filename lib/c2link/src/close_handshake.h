// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The exchange of `end` and `done` (c2link.md, Closing a channel).
#pragma once

#include "wire.h"

namespace c2link::detail {

class CloseHandshake {
public:
	bool has_begun() const { return step_ != Step::open; }
	bool peer_ended() const { return peer_ended_; }
	// The peer has read all that this end sent.
	bool peer_done() const { return peer_done_; }
	Reason reason() const { return began_here_ ? Reason::closed : Reason::peer_closed; }

	void begin()
	{
		step_ = Step::draining;
		began_here_ = !peer_ended_;
	}

	// Returns the segment that is due, if any. All messages must have been posted.
	std::optional<wire::Header::Kind> take_segment(bool is_acceptor)
	{
		if (step_ == Step::draining) {
			step_ = Step::sent_end;
			return wire::Header::Kind::end;
		}
		if (step_ == Step::sent_end && (is_acceptor ? peer_done_ : peer_ended_)) {
			step_ = Step::sent_done;
			return wire::Header::Kind::done;
		}
		return std::nullopt;
	}

	// Follows the peer's segments, in the order of their delivery. Throws Error.
	void read(wire::Header::Kind kind)
	{
		const bool is_done = kind == wire::Header::Kind::done;
		wire::expect(peer_ended_ == is_done, wire::out_of_turn);
		wire::expect(!is_done || step_ >= Step::sent_end,
			     "the peer confirmed an end that was not sent");
		peer_ended_ |= kind == wire::Header::Kind::end;
		peer_done_ |= is_done;
	}

private:
	enum class Step : uint8_t { open, draining, sent_end, sent_done };

	Step step_ = Step::open;
	bool began_here_ = false;
	bool peer_ended_ = false;
	bool peer_done_ = false;
};

} // namespace c2link::detail
