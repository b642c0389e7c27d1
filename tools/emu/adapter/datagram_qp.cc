// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "adapter/datagram_qp.h"

namespace c2::emu {
namespace {

// In a request, it stands for the QP's own Q_Key.
constexpr u32 controlled_qkey = 0x80000000;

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
static_assert(sizeof(RouteHeader) == 40);

} // namespace

DatagramQp::DatagramQp(Services &services, QpParts parts, DatagramPort &port,
		       const AddressHandles &handles)
	: QueuePair(services, std::move(parts)), port_(port), handles_(handles),
	  retry_(services.loop(), [this] { unblock(); })
{
	port_.add(number(), *this);
}

Answer<> DatagramQp::configure(const extended::QpModify &request)
{
	if (request.mask & ~(extended::QpModify::set_state | extended::QpModify::set_qkey))
		return std::unexpected(Status::bad_modifier);
	if (request.mask & extended::QpModify::set_qkey)
		qkey_ = request.qkey;
	return {};
}

QueuePair::Started DatagramQp::start(const WorkRequest &work, u64 tag)
{
	const iwarp::Request &request = work.request;
	if (work.id() != WorkId::send && work.id() != WorkId::send_immediate)
		return std::unexpected(Status::bad_work_request);
	if (request.buffer.length > port_.mtu())
		return std::unexpected(Status::total_length_too_large);
	const auto handle = handles_.find(work.ah);
	if (handle == handles_.end() || handle->second.pd != memory_.accessor().pd)
		return std::unexpected(Status::bad_address_handle);

	const DatagramHeader header = {
		.kind = DatagramHeader::Kind::datagram,
		.flags = u8((request.solicited ? DatagramHeader::solicited : 0) |
			    (request.immediate ? DatagramHeader::has_immediate : 0)),
		.destination_qp = work.remote_qp,
		.source_qp = number(),
		.qkey = request.stag & controlled_qkey ? qkey_ : request.stag,
		.immediate = request.immediate.value_or(0),
		.path = handle->second.path};
	pieces_.clear();
	pieces_.add(&header, sizeof header);
	if (memory_.locate_part(request.buffer, 0, request.buffer.length, iwarp::Use::local_read,
				&pieces_) != iwarp::Fault::none)
		return std::unexpected(Status::out_of_bounds);

	if (!socket_)
		socket_ = DatagramPort::open_sender();
	if (!socket_)
		return std::unexpected(Status::out_of_resources);
	const DatagramPort::Sent sent =
		port_.send(socket_, header.path.destination, header.path.traffic_class, pieces_);
	if (sent == DatagramPort::Sent::too_long)
		return std::unexpected(Status::total_length_too_large);
	if (sent == DatagramPort::Sent::no_room)
		return wait_for_room();
	retries_ = 0;
	++services_.wire.counters[Counter::tx_messages];
	services_.wire.counters[Counter::tx_bytes] += request.buffer.length;
	finish(tag);
	return Start::started;
}

// A socket that stays full holds datagrams that wait for ARP. They are left to wait, and the QP
// goes on with a new socket, so that a server's absent clients do not hold up its others.
QueuePair::Start DatagramQp::wait_for_room()
{
	if (++retries_ == max_send_retries) {
		socket_ = {};
		retries_ = 0;
	}
	retry_.start(send_retry_interval);
	return Start::blocked;
}

void DatagramQp::deliver(const DatagramHeader &header, ByteView payload)
{
	Counters &counters = services_.wire.counters;
	const bool ready =
		state() == QpState::ready_to_receive || state() == QpState::ready_to_send;
	const iwarp::Buffer *buffer = ready && header.qkey == qkey_ ? current_receive() : nullptr;
	if (!buffer) {
		++counters[Counter::datagrams_dropped];
		return;
	}
	if (const Status status = place(*buffer, header, payload); status != Status::ok) {
		complete_receive({.status = status});
		return fail();
	}

	expect_reaction();
	++counters[Counter::rx_messages];
	counters[Counter::rx_bytes] += payload.size();
	iwarp::Delivery delivery = {.length = u32(sizeof(RouteHeader) + payload.size()),
				    .solicited = (header.flags & DatagramHeader::solicited) != 0};
	if (header.flags & DatagramHeader::has_immediate)
		delivery.immediate = header.immediate;
	complete_receive(delivery, header.source_qp);
}

Status DatagramQp::place(const iwarp::Buffer &buffer, const DatagramHeader &header,
			 ByteView payload)
{
	if (sizeof(RouteHeader) + payload.size() > buffer.length)
		return Status::total_length_too_large;

	const Path &path = header.path;
	const RouteHeader route = {RouteHeader::version | u32{path.traffic_class} << 20 |
					   (path.flow_label & 0xfffff),
				   u16(payload.size()),
				   RouteHeader::next_is_transport,
				   path.hop_limit,
				   path.source,
				   path.destination};
	u32 offset = 0;
	for (const ByteView part : {bytes_of(route), payload}) {
		pieces_.clear();
		if (receive_memory_.locate_part(buffer, offset, u32(part.size()),
						iwarp::Use::local_write,
						&pieces_) != iwarp::Fault::none)
			return Status::out_of_bounds;
		pieces_.fill(part.data());
		offset += u32(part.size());
	}
	return Status::ok;
}

} // namespace c2::emu
