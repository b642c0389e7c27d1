// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "adapter/rnic.h"

#include <algorithm>

#include "base/log.h"

namespace c2::emu {
namespace {

constexpr u32 clock_khz = 1'000'000;

Answer<> answer_for(std::error_code error)
{
	if (error)
		return std::unexpected(iwarp::status_of(error));
	return {};
}

bool valid_prefix(const IpAddress &address, u8 length)
{
	return length <= (address.is_ipv4() ? 32 : 128);
}

} // namespace

Answer<std::unique_ptr<Rnic>> Rnic::open(const Hardware &hardware, const request::RnicOpen &request)
{
	const bool extended = request.flags & rnic_flag::extended;
	const u16 known =
		rnic_flag::privileged | (hardware.options.classic ? 0 : rnic_flag::extended);
	if (request.flags & ~known) {
		log("refused RNIC flags {:#06x}", u16(request.flags));
		return std::unexpected(Status::bad_modifier);
	}
	auto rnic = std::make_unique<Rnic>(hardware, extended, request.context);
	return (extended ? rnic->open_ports() : Answer<>{}).transform([&] {
		return std::move(rnic);
	});
}

Rnic::Rnic(const Hardware &hardware, bool extended, u64 context)
	: services_{hardware, extended, context}, switchboard_(services_)
{
	hardware.wire.counters = {};
	hardware.wire.network.restart(extended);
}

Rnic::~Rnic()
{
	services_.wire.network.on_link_change = {};
}

Answer<> Rnic::open_ports()
{
	net::Network &network = services_.wire.network;
	auto udp = DatagramPort::open();
	auto tcp = net::listen(network, {.local = {{}, adapter_port}});
	if (!udp || !tcp)
		return answer_for(udp ? tcp.error() : udp.error());

	datagram_port_ = std::make_unique<DatagramPort>(services_, std::move(*udp));
	pairing_port_ = std::make_unique<iwarp::Acceptor>(
		services_.wire, std::move(*tcp),
		iwarp::Acceptor::Options{pairing_revision, services_.options.crc},
		[this](iwarp::Call call) { pair(std::move(call)); });
	network.on_link_change = [this, &network] {
		services_.mailbox.post_event(bytes_of(
			services_.event(network.link_up() ? EventId::link_up : EventId::link_down,
					ObjectType::adapter, handle, services_.rnic_context)));
	};
	return {};
}

Census Rnic::census() const
{
	Census census = {{{"qps", qps_.size()},
			  {"cqs", cqs_.size()},
			  {"srqs", srqs_.size()},
			  {"regions", services_.stags.region_count()},
			  {"windows", services_.stags.window_count()},
			  {"address_handles", address_handles_.size()},
			  {"listeners", switchboard_.listener_count()}}};
	for (const auto &[key, qp] : qps_)
		if (const auto *connected = dynamic_cast<const ConnectedQp *>(qp.get()))
			for (const net::Connection *connection : connected->connections())
				census.connections.push_back(
					{qp->number(), connection->local, connection->remote});
	return census;
}

void Rnic::reset_connections()
{
	for (const auto &[key, qp] : qps_)
		if (auto *connected = dynamic_cast<ConnectedQp *>(qp.get()))
			connected->reset_connections();
}

void Rnic::fail_qps()
{
	for (const auto &[key, qp] : qps_)
		if (qp->state() == QpState::ready_to_send ||
		    qp->state() == QpState::ready_to_receive)
			qp->fail_fatally();
}

// The card is not known to say anything.
void Rnic::report_fatal_error()
{
	if (services_.extended)
		services_.mailbox.post_event(
			bytes_of(services_.event(EventId::adapter_fatal, ObjectType::adapter,
						 handle, services_.rnic_context)));
}

bool Rnic::execute(ByteView message)
{
	namespace r = request;
	namespace x = extended;
	return execute_any_of<r::RnicQuery, r::SetConfiguration, r::CqCreate, r::CqDestroy,
			      r::QpCreate, r::QpModify, r::QpDestroy, r::Connect, r::ListenCreate,
			      r::ListenDestroy, r::Accept, r::Reject, r::MrRegister, r::PageList,
			      r::StagDeallocate>(message) ||
	       (services_.extended &&
		execute_any_of<x::Query, x::SetNoticeMap, x::CqCreate, x::CqResize, x::QpCreate,
			       x::QpModify, x::SrqCreate, x::SrqLimit, x::SrqResize, x::SrqDestroy,
			       x::MrRegister, x::MorePages, x::SwapStags, x::StagAllocate,
			       x::AhCreate, x::AhQuery, x::AhDestroy, x::Membership, x::Connect,
			       x::Listen, x::Accept, x::Reject, x::SetAddress, x::SetRoute,
			       x::SetMtu, x::ReadCounters>(message));
}

template <typename... Requests>
bool Rnic::execute_any_of(ByteView message)
{
	const u8 id = from_bytes<Header>(message).id;
	return ((id == Requests::id && (execute_as<Requests>(message), true)) || ...);
}

template <typename Request>
void Rnic::execute_as(ByteView message)
{
	static_assert(sizeof(Request) <= max_message_size);
	const auto request = from_bytes<Request>(message);
	if (request.rnic != handle)
		return send_reply<PlainReply>(services_.mailbox, request.header, Status::bad_rnic);

	const auto answer = [&] {
		if constexpr (requires { serve(request); })
			return serve(request);
		else
			return serve(request, message.subspan(sizeof request));
	}();
	const Status status = answer ? Status::ok : answer.error();
	if constexpr (std::is_void_v<typename decltype(answer)::value_type>)
		send_reply<PlainReply>(services_.mailbox, request.header, status);
	else
		send_reply(services_.mailbox, request.header, status,
			   answer.value_or(typename Request::Reply{}));
}

Answer<request::RnicQuery::Reply> Rnic::serve(const request::RnicQuery &) const
{
	const bool extended = services_.extended;
	request::RnicQuery::Reply reply = {.context = services_.rnic_context,
					   .vendor = pci_vendor,
					   .part = pci_device,
					   .hardware_version = 1,
					   .firmware_major = 1,
					   .max_qps = limits::qps,
					   .max_work_requests = limits::classic_work_requests,
					   .max_send_sges = classic_max_sge,
					   .max_rdma_sges = classic_max_sge,
					   .max_cqs = limits::cqs,
					   .max_cq_depth = limits::classic_cq_depth,
					   .max_cq_handlers = 1,
					   .max_mrs = limits::regions,
					   .max_pages = classic_max_pages,
					   .max_pds = limits::pds,
					   .max_ird = limits::qps * iwarp::max_read_depth,
					   .max_ord = limits::qps * iwarp::max_read_depth,
					   .max_qp_ird = iwarp::max_read_depth,
					   .max_qp_ord = iwarp::max_read_depth,
					   .flags = rnic_flag::privileged,
					   .max_windows = extended ? limits::windows : 0,
					   .min_page_size = limits::min_page_size,
					   .max_page_size = 1U << 31,
					   .max_srqs = extended ? limits::srqs : 0,
					   .page_size = AdapterRam::page_size};
	std::ranges::copy("c2emu", reply.build.begin());
	return reply;
}

Answer<extended::Query::Reply> Rnic::serve(const extended::Query &) const
{
	return extended::Query::Reply{.features = feature::base | feature::srq_resize,
				      .heap = layout::heap,
				      .heap_size = services_.ram.heap_size(),
				      .doorbell_pages = limits::doorbell_pages,
				      .clock_khz = clock_khz,
				      .max_cq_depth = limits::cq_depth,
				      .max_work_requests = limits::work_requests,
				      .max_region_pages = limits::region_pages,
				      .max_fast_pages = limits::fast_region_pages,
				      .max_address_handles = limits::address_handles,
				      .max_groups = limits::groups,
				      .max_group_members = limits::group_members,
				      .link_up = services_.wire.network.link_up()};
}

Answer<extended::ReadCounters::Reply> Rnic::serve(const extended::ReadCounters &) const
{
	extended::ReadCounters::Reply reply = {};
	std::ranges::copy(services_.wire.counters.values(), reply.values.begin());
	return reply;
}

Answer<> Rnic::serve(const extended::SetNoticeMap &request) const
{
	if (request.vector >= limits::completion_vectors)
		return std::unexpected(Status::bad_modifier);
	services_.interrupts.set_notice_map(request.vector, request.address);
	return {};
}

Answer<> Rnic::serve(const request::SetConfiguration &request) const
{
	const bool adds = request.selector == request::SetConfiguration::add_address;
	if (!adds && request.selector != request::SetConfiguration::delete_address) {
		log("refused configuration selector {}", u32(request.selector));
		return std::unexpected(Status::not_implemented);
	}
	const u32 netmask = request.netmask;
	if (std::countl_one(netmask) != std::popcount(netmask))
		return std::unexpected(Status::bad_netmask);
	return answer_for(services_.wire.network.set_address(IpAddress::from_ipv4(request.address),
							     u8(std::popcount(netmask)), adds));
}

Answer<> Rnic::serve(const extended::SetAddress &request) const
{
	if (!valid_prefix(request.address, request.prefix_length))
		return std::unexpected(Status::bad_netmask);
	return answer_for(services_.wire.network.set_address(request.address, request.prefix_length,
							     request.present));
}

Answer<> Rnic::serve(const extended::SetRoute &request) const
{
	if (!valid_prefix(request.destination, request.prefix_length))
		return std::unexpected(Status::bad_netmask);
	if (!request.gateway.is_any() && request.gateway.is_ipv4() != request.destination.is_ipv4())
		return std::unexpected(Status::bad_address);
	return answer_for(services_.wire.network.set_route(
		{request.destination, request.prefix_length, request.gateway}, request.present));
}

Answer<> Rnic::serve(const extended::SetMtu &request) const
{
	if (services_.wire.network.set_mtu(request.mtu))
		return std::unexpected(Status::bad_mtu);
	datagram_port_->set_link_mtu(request.mtu);
	return {};
}

} // namespace c2::emu
