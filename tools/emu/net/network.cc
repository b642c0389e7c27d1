// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "net/network.h"

namespace c2::emu::net {

Network::Claim Network::claim(const Flow &flow)
{
	if (!steer(flow))
		return {};
	++ports_[flow.local_port];
	return {this, [this, flow](void *) {
			if (--ports_[flow.local_port] == 0)
				ports_.erase(flow.local_port);
			release(flow);
		}};
}

} // namespace c2::emu::net
