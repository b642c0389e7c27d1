/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Keeps the adapter's addresses and routes the same as Linux's, and makes the GID table of them.
#pragma once

#include <c2/address.h>

#include "core.h"
#include "lock.h"

namespace c2::driver {

class Adapter;

inline IpAddress address_from(const u8 *bytes)
{
	IpAddress address;
	__builtin_memcpy(&address, bytes, sizeof address);
	return address;
}

inline void copy_address(u8 *bytes, const IpAddress &address)
{
	__builtin_memcpy(bytes, &address, sizeof address);
}

class Network : Pinned {
public:
	static constexpr u32 gid_count = 16;

	explicit Network(Adapter &adapter) : adapter_(adapter) {}

	void init(const MacAddress &mac);
	void change(const c2_network_change &change);
	Result<> set_mtu(u32 mtu);
	IpAddress gid(u32 index);

private:
	Result<> change_classic(const c2_network_change &change);
	Result<> change_address(const IpAddress &address, const c2_network_change &change);
	bool update_gids(const IpAddress &address, bool present);

	Adapter &adapter_;
	SpinLock lock_{C2_LOCK_TABLE};
	// As on RoCE: the link-local address, the first IPv4 address, then the others. An address
	// keeps its index for as long as it can, since programs remember it.
	std::array<IpAddress, gid_count> gids_{};
};

} // namespace c2::driver
