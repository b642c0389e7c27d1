// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "verbs/datagram.h"

namespace c2::emu {
namespace {

// A Q_Key with this bit set, in a request, stands for the QP's own Q_Key.
constexpr u32 controlled_qkey = 0x80000000;

Status place_datagram(QueuePair &qp, ByteView route_header, ByteView payload, Scatter &pieces)
{
	const Buffer &buffer = *qp.current_receive();
	if (route_header.size() + payload.size() > buffer.length) {
		qp.diagnosis().blame(datagram_too_long(payload.size(), buffer.length));
		return Status::total_length_too_large;
	}
	u32 offset = 0;
	for (const ByteView part : {route_header, payload}) {
		pieces.clear();
		if (qp.receive_memory().locate_part(buffer, offset, u32(part.size()),
						    Access::local_write,
						    &pieces) != AccessError::none)
			return Status::out_of_bounds;
		pieces.fill(part.data());
		offset += u32(part.size());
	}
	return Status::ok;
}

} // namespace

u32 datagram_mtu(u32 link_mtu, u32 overhead)
{
	u32 mtu = max_datagram;
	while (mtu > limits::min_path_mtu && mtu + overhead > link_mtu)
		mtu /= 2;
	return mtu;
}

Result<> check_datagram(QueuePair &qp, const WorkRequest &request, u32 mtu)
{
	// A datagram goes into a receive, and cannot name any other memory of the peer.
	const Operation &operation = *request.operation;
	if (!operation.uses_receive() || operation.remote_access || operation.invalidates()) {
		qp.diagnosis().blame({FindingKind::bad_request, "a UD QP can only send"});
		return refuse(Status::bad_work_request);
	}
	if (request.buffer.length > mtu) {
		qp.diagnosis().blame(because(FindingKind::bad_length,
					     "a datagram holds at most the port's MTU, {}",
					     bytes_text(mtu)));
		return refuse(Status::total_length_too_large);
	}
	return {};
}

Reason datagram_too_long(std::size_t payload, u32 receive)
{
	return because(FindingKind::receive_too_short,
		       "the datagram's {} and the {} of its GRH do not fit a receive of {}",
		       bytes_text(payload), route_header_size, bytes_text(receive));
}

Reason datagram_over_mtu(std::size_t payload, u32 mtu)
{
	return because(FindingKind::mtu_mismatch, "the datagram has {}, and this port's MTU is {}",
		       bytes_text(payload), mtu);
}

bool accepts_datagram(QueuePair &qp, const Flow &flow, u32 qkey)
{
	if (qkey == qp.attributes().qkey && qp.current_receive())
		return true;
	qp.diagnosis().dropped(
		std::format("datagram from QP {:#x} at {}", flow.from.number,
			    text_of(flow.from.address)),
		qkey == qp.attributes().qkey
			? Reason{FindingKind::no_receive, "the QP has no receive posted"}
			: because(FindingKind::bad_qkey,
				  "its Q_Key is {:#x}, and the QP's is {:#x}", qkey,
				  qp.attributes().qkey));
	return false;
}

u32 qkey_of(const WorkRequest &request, const QueuePair &qp)
{
	return request.stag & controlled_qkey ? qp.attributes().qkey : request.stag;
}

void deliver_datagram(QueuePair &qp, const Bytes<route_header_size> &route_header, ByteView payload,
		      ReceiveResult result, Counters &counters, Scatter &scratch)
{
	if (const Status status = place_datagram(qp, route_header, payload, scratch);
	    status != Status::ok) {
		qp.complete_receive({.status = status});
		qp.fail();
		return;
	}
	qp.expect_reply();
	++counters[Counter::rx_messages];
	counters[Counter::rx_bytes] += payload.size();
	result.length = u32(route_header_size + payload.size());
	qp.complete_receive(result);
}

} // namespace c2::emu
