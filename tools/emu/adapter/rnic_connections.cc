// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The requests that give QPs their peers: connections, address handles and multicast groups.
#include "adapter/rnic.h"

namespace c2::emu {
namespace {

Answer<ByteView> classic_private_data(ByteView tail, u32 length)
{
	if (length > classic_max_private_data || length > tail.size())
		return std::unexpected(Status::bad_private_data_length);
	return tail.first(length);
}

ByteView view_of(const PrivateData &data)
{
	return std::span(data.bytes).first(data.length);
}

Answer<> check_depths(u32 ord, u32 ird)
{
	if (ord > iwarp::max_read_depth)
		return std::unexpected(Status::bad_ord);
	if (ird > iwarp::max_read_depth)
		return std::unexpected(Status::bad_ird);
	return {};
}

} // namespace

Answer<ConnectedQp *> Rnic::connectable(u32 qp) const
{
	auto *found = dynamic_cast<ConnectedQp *>(find(qps_, qp));
	if (!found || !found->can_connect())
		return std::unexpected(found ? Status::wrong_qp_state : Status::bad_qp);
	return found;
}

Answer<> Rnic::serve(const request::Connect &request, ByteView private_data)
{
	auto *qp = dynamic_cast<ConnectedQp *>(find(qps_, request.qp));
	if (!qp)
		return std::unexpected(Status::bad_qp);
	const Endpoint remote = {IpAddress::from_ipv4(request.remote_address), request.remote_port};
	const auto data = connectable(request.qp).and_then([&](auto) {
		return classic_private_data(private_data, request.private_data_length);
	});
	if (data)
		qp->connect({.remote = remote,
			     .revision = 0,
			     .ord = u16(qp->ord()),
			     .ird = u16(qp->ird()),
			     .private_data = {data->begin(), data->end()}},
			    false);
	else
		qp->report_connect(data.error(), {}, remote, {}, false);
	return {};
}

Answer<> Rnic::serve(const extended::Connect &request)
{
	const ByteView data = view_of(request.private_data);
	return check_depths(request.ord, request.ird)
		.and_then([&] { return connectable(request.qp); })
		.transform([&](ConnectedQp *qp) {
			qp->connect({.local = request.local,
				     .remote = request.remote,
				     .traffic_class = request.traffic_class,
				     .crc = services_.options.crc,
				     .ord = request.ord,
				     .ird = request.ird,
				     .private_data = {data.begin(), data.end()}},
				    true);
		});
}

Answer<request::ListenCreate::Reply> Rnic::serve(const request::ListenCreate &request)
{
	return switchboard_.listen(
		{.socket = {{IpAddress::from_ipv4(request.address), request.port}},
		 .context = request.context,
		 .backlog = request.backlog});
}

Answer<request::ListenCreate::Reply> Rnic::serve(const extended::Listen &request)
{
	return switchboard_.listen(
		{.socket = {request.local, request.ipv6_only != 0, request.traffic_class},
		 .context = request.context,
		 .backlog = request.backlog,
		 .wide = true});
}

Answer<> Rnic::serve(const request::ListenDestroy &request)
{
	return switchboard_.stop_listening(request.object);
}

Answer<> Rnic::accept(ConnectedQp &qp, u32 request, u32 ord, u32 ird, ByteView private_data)
{
	auto call = switchboard_.take(request);
	if (!call)
		return std::unexpected(call.error());
	auto link = std::move(*call).accept(ord, ird, private_data);
	if (!link)
		return std::unexpected(Status::connection_reset);
	qp.establish(std::move(*link));
	++services_.wire.counters[Counter::connections_accepted];
	return {};
}

Answer<> Rnic::serve(const request::Accept &request, ByteView private_data)
{
	return connectable(request.qp).and_then([&](ConnectedQp *qp) {
		return classic_private_data(private_data, request.private_data_length)
			.and_then([&](ByteView data) {
				return accept(*qp, request.request, qp->ord(), qp->ird(), data);
			});
	});
}

Answer<extended::Accept::Reply> Rnic::serve(const extended::Accept &request)
{
	return check_depths(request.ord, request.ird)
		.and_then([&] { return connectable(request.qp); })
		.and_then([&](ConnectedQp *qp) {
			return accept(*qp, request.request, request.ord, request.ird,
				      view_of(request.private_data))
				.transform([&] {
					return extended::Accept::Reply{.ord = u8(qp->ord()),
								       .ird = u8(qp->ird())};
				});
		});
}

Answer<> Rnic::serve(const request::Reject &request)
{
	return switchboard_.take(request.object).transform([](iwarp::Call call) {
		std::move(call).reject();
	});
}

Answer<> Rnic::serve(const extended::Reject &request)
{
	return switchboard_.take(request.request).transform([&](iwarp::Call call) {
		std::move(call).reject(view_of(request.private_data));
	});
}

void Rnic::pair(iwarp::Call call)
{
	const auto request = from_bytes<PairingRequest>(call.private_data());
	const auto entry = qps_by_number_.find(request.destination_qp);
	auto *qp = entry == qps_by_number_.end() ? nullptr
						 : dynamic_cast<ConnectedQp *>(entry->second);
	if (qp && request.magic == PairingRequest::expected_magic)
		qp->answer(std::move(call), request);
	else
		std::move(call).reject();
}

Answer<extended::AhCreate::Reply> Rnic::serve(const extended::AhCreate &request)
{
	if (address_handles_.size() == limits::address_handles)
		return std::unexpected(Status::out_of_resources);
	advance_to_unused(last_address_handle_, address_handles_);
	address_handles_[last_address_handle_] = {request.pd, request.path};
	return extended::AhCreate::Reply{.ah = last_address_handle_};
}

Answer<extended::AhQuery::Reply> Rnic::serve(const extended::AhQuery &request)
{
	const auto entry = address_handles_.find(request.ah);
	if (entry == address_handles_.end())
		return std::unexpected(Status::bad_address_handle);
	return extended::AhQuery::Reply{.path = entry->second.path};
}

Answer<> Rnic::serve(const extended::AhDestroy &request)
{
	if (!address_handles_.erase(request.object))
		return std::unexpected(Status::bad_address_handle);
	return {};
}

Answer<> Rnic::serve(const extended::Membership &request)
{
	const QueuePair *qp = find(qps_, request.qp);
	if (!qp)
		return std::unexpected(Status::bad_qp);
	return request.attach ? datagram_port_->join(request.group, qp->number())
			      : datagram_port_->leave(request.group, qp->number());
}

} // namespace c2::emu
