// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/roce/message.h"

namespace c2::emu::roce {
namespace {

Kind kind_of(const Operation &operation)
{
	switch (operation.id) {
	case WorkId::compare_swap:
		return Kind::compare_swap;
	case WorkId::fetch_add:
		return Kind::fetch_add;
	case WorkId::flush:
		return Kind::flush;
	case WorkId::atomic_write:
		return Kind::atomic_write;
	default:
		if (!operation.remote_access)
			return Kind::send;
		return operation.has_response() ? Kind::read : Kind::write;
	}
}

} // namespace

void Message::assign(const WorkRequest &request, u64 request_tag, Sequence sequence, u32 mtu)
{
	tag = request_tag;
	operation = request.operation;
	start = sequence;
	path_mtu = mtu;
	buffer.assign(request.buffer);
	headers = {.kind = kind_of(*operation),
		   .solicited = request.solicited && operation->uses_receive(),
		   .srq = request.remote_qp,
		   .address = request.address,
		   .rkey = request.stag,
		   .length = buffer.length,
		   .immediate = request.immediate};
	if (headers.kind == Kind::send && operation->invalidates()) {
		headers.invalidate = request.stag;
	} else if (headers.kind == Kind::compare_swap) {
		headers.swap_or_add = request.swap;
		headers.compare = request.compare_or_add;
	} else if (headers.kind == Kind::fetch_add) {
		headers.swap_or_add = request.compare_or_add;
	} else if (headers.kind == Kind::flush) {
		headers.length = request.flush_length;
		headers.placement = request.flush.placement;
		headers.selectivity = request.flush.selectivity;
	}
}

Packet Message::headers_at(Sequence sequence) const
{
	Packet packet = headers;
	packet.psn = psn_of(sequence);
	if (needs_response(packet.kind))
		return packet;
	packet.first = sequence == start;
	packet.last = sequence + 1 == end();
	if (!packet.last) {
		packet.solicited = false;
		packet.immediate.reset();
		packet.invalidate.reset();
	}
	return packet;
}

} // namespace c2::emu::roce
