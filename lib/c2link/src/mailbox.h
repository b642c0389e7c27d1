// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A few bytes at each end of a channel that the other end sets by RDMA Write, for a session's
// acknowledgements.
#pragma once

#include "pool.h"

#include <algorithm>

namespace c2link::detail {

class Mailbox {
public:
	// Writes to the peer's mailbox go through that slot.
	Mailbox(const Pool &pool, uint32_t slot) : pool_(pool), slot_(slot) {}

	Remote open(Link &link) { return link.register_for_writes(incoming_); }

	wire::Mail read() const
	{
		wire::Mail copy{};
		const volatile std::byte *changing = incoming_.data();
		for (std::byte &byte : copy)
			byte = *changing++;
		return copy;
	}

	// Replaces any earlier value that is yet to be posted.
	void write(Remote target, const wire::Mail &mail) { outgoing_ = {target, mail}; }

	void transmit(Link &link)
	{
		if (!outgoing_ || std::exchange(slot_busy_, true))
			return;
		const auto [target, mail] = *std::exchange(outgoing_, {});
		const auto bytes = pool_.payload(slot_).first(mail.size());
		std::ranges::copy(mail, bytes.begin());
		link.write({slot_, bytes, pool_.key()}, target);
	}

	void complete() { slot_busy_ = false; }

private:
	const Pool &pool_;
	uint32_t slot_;
	bool slot_busy_ = false;
	alignas(uint64_t) wire::Mail incoming_{};
	std::optional<std::pair<Remote, wire::Mail>> outgoing_;
};

} // namespace c2link::detail
