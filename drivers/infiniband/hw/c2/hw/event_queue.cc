// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "hw/event_queue.h"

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

c2_cm_event AsyncEvent::connection() const
{
	if (id() == EventId::connect_result) {
		c2_cm_event event = read_classic(message.as<ConnectResultEvent>());
		if (status() != Status::ok)
			event.private_data_length = 0;
		return event;
	}
	if (id() == EventId::connection_request) {
		c2_cm_event event = read_classic(message.as<ConnectionRequestEvent>());
		event.request = message.as<ConnectionRequestEvent>().request;
		return event;
	}
	const auto &event = message.as<ExtendedConnectionEvent>();
	return {.local = host_endpoint(event.local.address, event.local.port),
		.remote = host_endpoint(event.remote.address, event.remote.port),
		.request = event.request,
		.private_data = event.private_data.bytes.data(),
		.private_data_length = event.private_data.length,
		.ord = event.ord,
		.ird = event.ird};
}

} // namespace c2::driver
