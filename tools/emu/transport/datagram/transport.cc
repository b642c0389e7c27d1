// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/datagram/transport.h"

#include "verbs/datagram.h"

namespace c2::emu::datagram {
namespace {

// A link that moves at all has made room for one datagram by the last retry.
constexpr Duration send_retry_interval = std::chrono::microseconds(200);
constexpr unsigned max_send_retries = 50;

// InfiniBand's global route header, which precedes a datagram in its receive buffer.
struct RouteHeader {
	static constexpr u32 version = 6U << 28;
	static constexpr u8 next_is_transport = 0x1b;

	Be<u32> version_class_flow;
	Be<u16> payload_length;
	u8 next_header;
	u8 hop_limit;
	IpAddress source;
	IpAddress destination;
};

// These datagrams have no sequence number, so the trace ties an arrival to its flow's latest Send.
Flow flow_of(const DatagramHeader &header)
{
	return {{header.path.source, header.source_qp},
		{header.path.destination, header.destination_qp}};
}

} // namespace

DatagramTransport::DatagramTransport(QueuePair &qp, EventLoop &loop, Port &port)
	: Transport(qp), port_(port), retry_(loop, [this] { qp_.unblock(); })
{
	port_.add(qp.number(), *this);
}

DatagramTransport::~DatagramTransport()
{
	port_.remove(qp_.number());
}

Result<Transport::Start> DatagramTransport::start(const WorkRequest &request, u64 tag)
{
	if (const Result<> checked = check_datagram(qp_, request, port_.mtu()); !checked)
		return refuse(checked.error());
	const AddressHandle *handle = port_.address_handles().find(request.ah);
	if (!handle || handle->pd != qp_.memory().accessor().pd)
		return refuse(Status::bad_address_handle);

	const DatagramHeader header = {
		.kind = DatagramHeader::Kind::datagram,
		.flags = u8((request.solicited ? DatagramHeader::solicited : 0) |
			    (request.immediate ? DatagramHeader::has_immediate : 0)),
		.destination_qp = request.remote_qp,
		.source_qp = qp_.number(),
		.qkey = qkey_of(request, qp_),
		.immediate = request.immediate.value_or(0),
		.path = handle->path};
	pieces_.clear();
	pieces_.add(&header, sizeof header);
	if (qp_.memory().locate_part(request.buffer, 0, request.buffer.length, Access::local_read,
				     &pieces_) != AccessError::none)
		return refuse(Status::out_of_bounds);

	if (!socket_)
		socket_ = UdpPort::open_sender();
	if (!socket_)
		return refuse(Status::out_of_resources);
	const UdpPort::Sent sent = port_.udp().send(socket_, header.path.destination,
						    header.path.traffic_class, pieces_);
	if (sent == UdpPort::Sent::too_long)
		return refuse(Status::total_length_too_large);
	if (sent == UdpPort::Sent::no_room)
		return wait_for_room();
	retries_ = 0;
	if (qp_.diagnosis().tracing())
		qp_.diagnosis().departed(request.summary(), flow_of(header), 0);
	++port_.counters()[Counter::tx_messages];
	port_.counters()[Counter::tx_bytes] += request.buffer.length;
	qp_.complete_request(tag);
	return Start::started;
}

// A socket that stays full holds datagrams that wait for ARP. They are left to wait, and the QP
// goes on with a new socket, so that a server's absent clients do not hold up its others.
Transport::Start DatagramTransport::wait_for_room()
{
	if (++retries_ == max_send_retries) {
		socket_ = {};
		retries_ = 0;
	}
	retry_.start(send_retry_interval);
	return Start::blocked;
}

void DatagramTransport::deliver(const DatagramHeader &header, ByteView payload)
{
	if (!accepts_datagram(qp_, flow_of(header), header.qkey)) {
		++port_.counters()[Counter::datagrams_dropped];
		return;
	}
	if (qp_.diagnosis().tracing())
		qp_.diagnosis().arrived("Send", u32(payload.size()), flow_of(header), 0);

	const Path &path = header.path;
	const RouteHeader route = {RouteHeader::version | u32{path.traffic_class} << 20 |
					   (path.flow_label & 0xfffff),
				   u16(payload.size()),
				   RouteHeader::next_is_transport,
				   path.hop_limit,
				   path.source,
				   path.destination};
	ReceiveResult result = {.solicited = (header.flags & DatagramHeader::solicited) != 0,
				.source_qp = u32(header.source_qp)};
	if (header.flags & DatagramHeader::has_immediate)
		result.immediate = header.immediate;
	deliver_datagram(qp_, std::bit_cast<Bytes<route_header_size>>(route), payload, result,
			 port_.counters(), pieces_);
}

} // namespace c2::emu::datagram
