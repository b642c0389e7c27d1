// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/roce/assembler.h"

namespace c2::emu::roce {

Verdict Assembler::take(const Packet &packet)
{
	const u32 offset = packet.first ? 0 : received_;
	const Verdict verdict = check_form(packet).and_then([&] {
		place_.clear();
		return packet.kind == Kind::send ? place_send(packet, offset)
						 : place_write(packet, offset);
	});
	if (!verdict)
		return verdict;

	received_ = offset + u32(packet.payload.size());
	kind_ = packet.kind;
	connection_.count(Counter::rx_bytes) += packet.payload.size();
	if (!packet.last)
		return {};
	kind_.reset();
	++connection_.count(Counter::rx_messages);
	connection_.qp.expect_reply();
	if (packet.kind == Kind::send || packet.immediate)
		connection_.qp.complete_receive({.length = received_,
						 .solicited = packet.solicited,
						 .written = packet.kind == Kind::write,
						 .immediate = packet.immediate,
						 .invalidated = packet.invalidate});
	return {};
}

// Every packet but a message's last is full, so this also finds path MTUs that differ.
Verdict Assembler::check_form(const Packet &packet) const
{
	const std::size_t size = packet.payload.size();
	const bool in_order = packet.first ? !kind_ : kind_ == packet.kind;
	const bool well_sized = packet.last
					? size <= connection_.path_mtu() && (size || packet.first)
					: size == connection_.path_mtu();
	if (!in_order || !well_sized)
		return std::unexpected(Refusal::invalid_request);
	return {};
}

Verdict Assembler::place_send(const Packet &packet, u32 offset)
{
	QueuePair &qp = connection_.qp;
	const auto size = u32(packet.payload.size());
	const Buffer *buffer = qp.current_receive();
	if (!buffer)
		return std::unexpected(Refusal::no_receive);
	if (!fits(offset, size, buffer->length))
		return std::unexpected(Refusal::receive_too_short);
	if (qp.receive_memory().locate_part(*buffer, offset, size, Access::local_write, &place_) !=
	    AccessError::none)
		return std::unexpected(Refusal::bad_receive);
	place_.fill(packet.payload.data());
	if (packet.invalidate &&
	    qp.memory().invalidate(*packet.invalidate, true) != AccessError::none)
		return std::unexpected(Refusal::cannot_invalidate);
	return {};
}

Verdict Assembler::place_write(const Packet &packet, u32 offset)
{
	QueuePair &qp = connection_.qp;
	const auto size = u32(packet.payload.size());
	if (packet.first)
		target_ = {packet.rkey, packet.length, packet.address};
	const u32 left = target_.length - offset;
	if (!(qp.attributes().flags & qp_flag::write) || target_.length > max_message ||
	    (packet.last ? size != left : size >= left))
		return std::unexpected(Refusal::invalid_request);

	// Nothing is written unless the whole range may be. An empty Write names no memory.
	const auto allows = [&](const Segment &range, Scatter *out) {
		return qp.memory().locate(range, Access::remote_write, out) == AccessError::none;
	};
	if ((packet.first && !packet.last && !allows(target_, nullptr)) ||
	    (size && !allows({target_.stag, size, target_.address + offset}, &place_)))
		return std::unexpected(Refusal::access_error);
	if (packet.immediate && !qp.current_receive())
		return std::unexpected(Refusal::no_receive);
	place_.fill(packet.payload.data());
	return {};
}

} // namespace c2::emu::roce
