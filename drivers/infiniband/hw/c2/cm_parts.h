/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// What listeners and connections share.
#pragma once

#include "adapter.h"

namespace c2::driver {

using CmId = Held<c2_cm_id, c2_cm_put>;
using Port = Held<c2_port, c2_port_release>;

inline CmId hold(c2_cm_id *id)
{
	c2_cm_get(id);
	return CmId(id);
}

inline Endpoint wire_endpoint(const c2_endpoint &endpoint)
{
	return {address_from(endpoint.address), endpoint.port};
}

// Null where the port mapper has seen to it, or it cannot collide with one of Linux's: a classic
// adapter has addresses of its own, and every adapter its own loopback interface.
Result<Port> reserve_port(const Adapter &adapter, c2_cm_place &place);
// Reads a connect result or a connection request, in either form. It points into the message.
c2_cm_event read_cm_event(const Message &message);
Result<> reject(Adapter &adapter, u32 request, std::span<const u8> private_data = {});
PrivateData wire_private_data(std::span<const u8> bytes);

} // namespace c2::driver
