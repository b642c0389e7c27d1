// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "cm_parts.h"

namespace c2::driver {
namespace {

c2_endpoint host_endpoint(const IpAddress &address, u16 port)
{
	c2_endpoint endpoint = {.port = port};
	copy_address(endpoint.address, address);
	return endpoint;
}

template <typename Classic>
c2_cm_event read_classic(const Classic &event)
{
	const ClassicEndpoints &ends = event.endpoints;
	return {.local = host_endpoint(IpAddress::from_ipv4(ends.local_address), ends.local_port),
		.remote =
			host_endpoint(IpAddress::from_ipv4(ends.remote_address), ends.remote_port),
		.private_data = event.private_data.data(),
		.private_data_length =
			u8(smaller<u32>(event.private_data_length, classic_max_private_data)),
		// The card does not negotiate them.
		.ord = classic_read_depth,
		.ird = classic_read_depth};
}

} // namespace

Result<Port> reserve_port(const Adapter &adapter, c2_cm_place &place)
{
	c2_port *port = nullptr;
	if (adapter.extended() && !place.port_is_reserved &&
	    !address_from(place.local.address).is_loopback())
		TRY(result_of(
			c2_port_reserve(adapter.host(), &place.local, place.ipv6_only, &port)));
	return Port(port);
}

c2_cm_event read_cm_event(const Message &message)
{
	const Header &header = message.as<Header>();
	if (EventId{header.id} == EventId::connect_result) {
		c2_cm_event event = read_classic(message.as<ConnectResultEvent>());
		if (header.status != Status::ok)
			event.private_data_length = 0;
		return event;
	}
	if (EventId{header.id} == EventId::connection_request) {
		c2_cm_event event = read_classic(message.as<ConnectionRequestEvent>());
		event.request = message.as<ConnectionRequestEvent>().request;
		return event;
	}
	const auto &wide = message.as<WideConnectionEvent>();
	return {.local = host_endpoint(wide.local.address, wide.local.port),
		.remote = host_endpoint(wide.remote.address, wide.remote.port),
		.request = wide.request,
		.private_data = wide.private_data.bytes.data(),
		.private_data_length = wide.private_data.length,
		.ord = wide.ord,
		.ird = wide.ird};
}

PrivateData wire_private_data(std::span<const u8> bytes)
{
	PrivateData data = {u8(bytes.size())};
	if (data.length)
		__builtin_memcpy(data.bytes.data(), bytes.data(), data.length);
	return data;
}

// The card cannot send data with a rejection. Rejecting matters more than the data does.
Result<> reject(Adapter &adapter, u32 request, std::span<const u8> private_data)
{
	if (adapter.extended())
		TRY(adapter.verbs.call_with_retry(extended::Reject{
			.request = request, .private_data = wire_private_data(private_data)}));
	else
		TRY(adapter.verbs.call_with_retry(request::Reject{.object = request}));
	return {};
}

} // namespace c2::driver

using namespace c2::driver;

int c2_cm_reject(c2_adapter *adapter, uint32_t request, const void *private_data,
		 uint8_t private_data_length)
{
	return code_of(reject(Adapter::of(adapter), request,
			      {static_cast<const c2::u8 *>(private_data), private_data_length}));
}
