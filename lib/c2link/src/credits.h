// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A channel's flow control, in both directions. A credit stands for one posted receive.
#pragma once

#include "wire.h"

#include <utility>

namespace c2link::detail {

class Credits {
public:
	Credits() = default;
	// The acceptor starts with none, since on iWARP the caller must be the first to send.
	Credits(uint32_t receive_depth, uint32_t peer_depth, bool is_acceptor)
		: peer_depth_(peer_depth), available_(is_acceptor ? 0 : peer_depth),
		  ungranted_(is_acceptor ? 0 : receive_depth),
		  granted_(is_acceptor ? receive_depth : 0)
	{
	}

	bool can_send() const { return available_ > 0; }
	bool has_ungranted() const { return ungranted_ > 0; }
	void add_receives(uint32_t count) { ungranted_ += count; }

	// Accounts for a segment that is about to be sent, and returns the credits that it grants.
	uint16_t send(wire::Header::Kind kind)
	{
		available_ -= uses_credit(kind);
		granted_ += ungranted_;
		return static_cast<uint16_t>(std::exchange(ungranted_, 0));
	}

	// Accounts for a segment that has arrived. Throws Error.
	void receive(const wire::Header &header)
	{
		available_ += header.credits;
		wire::expect(available_ <= peer_depth_,
			     "the peer granted more credits than it has buffers");
		if (uses_credit(header.kind))
			wire::expect(granted_-- > 0, "the peer sent a segment without a credit");
	}

	static bool uses_credit(wire::Header::Kind kind)
	{
		return kind != wire::Header::Kind::credit && kind != wire::Header::Kind::offer;
	}

private:
	uint32_t peer_depth_ = 0;
	uint32_t available_ = 0;
	uint32_t ungranted_ = 0; // Posted, and not yet granted.
	uint32_t granted_ = 0;	 // Granted, and not yet used.
};

} // namespace c2link::detail
