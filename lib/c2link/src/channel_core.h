// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Segments, credits and the orderly close.
#pragma once

#include "connection_core.h"
#include "landing.h"
#include "pool.h"

#include <deque>

namespace c2link::detail {

class ChannelCore final : public ConnectionCore {
public:
	ChannelCore(Reactor &reactor, Channel &self, Channel::Handlers handlers,
		    const ChannelOptions &options);

	void set_peer_parameters(const wire::ChannelParameters &peer);
	size_t max_message() const { return std::min(local_.max_message, remote_.max_message); }
	// As writable(), but notes that the program has been refused.
	bool ask_writable();

	Reason send(Bytes message, uint64_t tag);
	std::optional<Buffer> acquire(size_t size = 0);
	Reason send(Buffer &buffer, size_t size, uint64_t tag);
	void pause() { paused_ = true; }
	void resume();
	void close();

	// A few bytes that the peer may set by RDMA Write, for a session's acknowledgements.
	Remote open_mailbox() { return link()->register_for_writes(mailbox_); }
	wire::Mail read_mailbox() const;
	// Writes to the peer's mailbox. This replaces any earlier value that is yet to be posted.
	void mail(Remote mailbox, const wire::Mail &mail);

private:
	using Kind = wire::Header::Kind;

	struct Segment {
		Kind kind;
		uint32_t slot;
		uint32_t size = 0;
		uint32_t message_size = 0;
		// Its bytes are not in the slot: they go from a staging buffer to a landing buffer.
		bool placed = false;
		uint32_t staging_slot = 0;
	};

	// What to do when the send of a slot completes.
	struct InFlight {
		bool ends_message = false;
		std::optional<uint32_t> staging_slot;
	};

	// How far this end has got with closing.
	enum class Closing : uint8_t { no, draining, sent_end, sent_done };

	std::vector<std::byte> prepare(Link &link) override;
	Bytes read_answer(Bytes private_data, bool accepted) override;
	void report(const Status &status) override;
	void ended(Reason reason, const std::string &detail, Bytes private_data) override;
	void sent(uint32_t slot) override;
	void received(uint32_t slot, uint32_t length) override;
	void release() noexcept override;
	void end_in_order();

	Reason refusal() const;
	bool has_room() const { return pool_->has_free() && (!staging_ || staging_->has_free()); }
	bool writable() const { return refusal() == Reason::ok && has_room(); }
	std::shared_ptr<Pool> make_pool(uint32_t send_slots, uint32_t other_slots, uint32_t size);
	Reason send_staged(Buffer &buffer, size_t size, uint64_t tag);
	void queue_message(Bytes message);
	void announce_writable();
	void queue(const Segment &segment, bool last);
	Bytes queue_segments(Bytes bytes, Kind kind);
	void note_send(uint64_t tag);
	void transmit();
	void transmit_control();
	bool can_post(const Segment &segment) const;
	void post(const Segment &segment);

	void admit(uint32_t slot, uint32_t length);
	Segment read_segment(const wire::Header &header, uint32_t slot, Bytes payload);
	void deliver();
	void consume(const Segment &segment);
	void reassemble(Bytes bytes);
	void refill();

	uint32_t landing_size() const
	{
		return std::min<size_t>(max_message(), wire::max_landing_size);
	}
	bool is_long(size_t size, const wire::ChannelParameters &receiver) const;
	void offer_landing();
	void take_offer(const wire::Offer &offer);
	Pool &staging();

	// The pool holds the slots for sending, then these two, then those for receiving.
	uint32_t control_slot() const { return send_depth_; }
	uint32_t mail_slot() const { return send_depth_ + 1; }
	uint32_t receives() const;

	Channel &self_;
	Channel::Handlers handlers_;
	uint32_t send_depth_;
	wire::ChannelParameters local_;
	wire::ChannelParameters remote_;
	std::shared_ptr<Pool> pool_;
	uint32_t key_ = 0;

	std::deque<Segment> outgoing_;	  // Filled, and waiting for credits.
	std::vector<InFlight> in_flight_; // By slot.
	std::deque<uint64_t> tags_;	  // Of the sends that have yet to complete.
	std::vector<std::byte> overflow_; // The part of a long message that found no slot.
	size_t overflow_taken_ = 0;
	uint32_t credits_ = 0;
	bool control_slot_busy_ = false;
	bool blocked_ = false;
	// The program has asked for a buffer in vain. Only then does a dropped Buffer wake it: a
	// handler that takes the last one and drops it again would otherwise be called without end.
	bool refused_ = false;

	std::deque<Segment> incoming_;
	std::vector<Work> consumed_; // Consumed, and not yet posted again.
	uint32_t ungranted_ = 0;     // Posted, and not yet granted.
	uint32_t granted_ = 0;	     // Granted, and not yet used.
	std::vector<std::byte> partial_;
	size_t missing_ = 0;
	bool paused_ = false;

	std::shared_ptr<Pool> staging_; // Made when it is first needed.
	uint32_t staging_key_ = 0;
	std::optional<PeerLanding> peer_landing_;
	bool peer_has_offered_ = false;
	std::optional<Landing> landing_;
	bool may_offer_ = false;

	Closing closing_ = Closing::no;
	bool closed_first_ = false;
	bool peer_ended_ = false;
	bool peer_done_ = false;
	// This end sends its `done` only after the peer's (c2link.md, Closing a channel).
	bool answers_done_ = false;

	alignas(uint64_t) wire::Mail mailbox_{};
	std::optional<std::pair<Remote, wire::Mail>> mail_;
	bool mail_slot_busy_ = false;

	Alarm resumption_{*this, [this] { deliver(); }};
	Alarm wake_writer_{*this, [this] { announce_writable(); }};
};

} // namespace c2link::detail
