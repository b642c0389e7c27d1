// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/roce/ud_transport.h"

#include "verbs/datagram.h"

namespace c2::emu::roce {

UdTransport::UdTransport(QueuePair &qp, Port &port)
	: Transport(qp), port_(port), psn_(qp.attributes().send_psn)
{
	port_.add(qp.number(), *this);
	if (qp.number() == gsi_qp)
		cm_watch_.emplace(port.strays());
}

UdTransport::~UdTransport()
{
	port_.remove(qp_.number());
}

void UdTransport::attributes_changed(u32 mask)
{
	if (mask & QpModify::set_send_psn)
		psn_ = qp_.attributes().send_psn;
}

Result<Transport::Start> UdTransport::start(const WorkRequest &request, u64 tag)
{
	if (const Result<> checked = check_datagram(qp_, request, port_.mtu()); !checked)
		return refuse(checked.error());
	const std::optional<AhEntry> handle = port_.address_handle(request.ah);
	if (!handle || handle->pd != qp_.memory().accessor().pd)
		return refuse(Status::bad_address_handle);
	const u32 length = request.buffer.length;
	pieces_.clear();
	if (qp_.memory().locate_part(request.buffer, 0, length, Access::local_read, &pieces_) !=
	    AccessError::none)
		return refuse(Status::out_of_bounds);

	const Packet packet = {.service = Service::ud,
			       .solicited = request.solicited,
			       .destination_qp = request.remote_qp,
			       .psn = std::exchange(psn_, psn_of(psn_ + 1)),
			       .qkey = qkey_of(request, qp_),
			       .source_qp = qp_.number(),
			       .immediate = request.immediate};
	port_.transmitter().send(
		Envelope::for_flow(handle->path, handle->link, qp_.number(), request.remote_qp),
		packet, pieces_, length);
	if (cm_watch_)
		cm_watch_->sent(pieces_, length, handle->path.destination);
	if (qp_.diagnosis().tracing())
		qp_.diagnosis().departed(request.summary(),
					 Flow{{handle->path.source, qp_.number()},
					      {handle->path.destination, request.remote_qp}},
					 packet.psn);
	++port_.counters()[Counter::tx_messages];
	port_.counters()[Counter::tx_bytes] += length;
	qp_.complete_request(tag);
	return Start::started;
}

// A datagram that is too long for its receive is dropped, and the receive stays for the next: the
// fault is the sender's, and must not let it harm the QP.
bool UdTransport::has_room_for(const Packet &packet, const Flow &flow)
{
	if (!accepts_datagram(qp_, flow, packet.qkey))
		return false;
	const std::size_t size = packet.payload.size();
	const u32 room = qp_.current_receive()->length;
	if (size <= port_.mtu() && route_header_size + size <= room)
		return true;
	qp_.diagnosis().dropped("datagram", size > port_.mtu()
						    ? datagram_over_mtu(size, port_.mtu())
						    : datagram_too_long(size, room));
	qp_.return_receive();
	return false;
}

bool UdTransport::receive(const Arrival &arrival)
{
	const Packet &packet = arrival.packet;
	const Envelope &envelope = arrival.envelope;
	const Flow flow = {{envelope.source, packet.source_qp},
			   {envelope.destination, packet.destination_qp}};
	if (!has_room_for(packet, flow)) {
		++port_.counters()[Counter::datagrams_dropped];
		return false;
	}
	if (cm_watch_)
		cm_watch_->received(packet.payload);
	if (qp_.diagnosis().tracing())
		qp_.diagnosis().arrived("Send", u32(packet.payload.size()), flow, packet.psn);

	ReceiveResult result = {.solicited = packet.solicited,
				.immediate = packet.immediate,
				.source_qp = packet.source_qp,
				.ipv4 = envelope.is_ipv4()};
	if (envelope.vlan != no_vlan)
		result.vlan = {envelope.vlan, envelope.priority};
	deliver_datagram(qp_, route_header(envelope, arrival.size), packet.payload, result,
			 port_.counters(), pieces_);
	return true;
}

} // namespace c2::emu::roce
