/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Keeps the adapter's addresses and routes the same as Linux's, and makes the GID table of them.
#pragma once

#include <c2/address.h>

#include "core.h"
#include "list.h"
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
	// At each check on the adapter's health.
	void retry_refused();
	Result<> set_mtu(u32 mtu);
	IpAddress gid(u32 index);
	// An address of the interface in the same family as `like`, or all zeros.
	IpAddress own_address(const IpAddress &like);

private:
	using Gids = std::array<IpAddress, gid_count>;

	// An address that Linux has, or a change that the adapter has refused so far.
	struct Entry {
		c2_network_change change;
		bool applied = false;
		u32 health_checks = 0; // since it was refused

		bool is_live_address() const
		{
			return applied && change.present &&
			       change.kind == c2_network_change::C2_CHANGE_ADDRESS;
		}
	};

	Result<> send(const c2_network_change &change);
	Result<> apply(Entry &entry);
	void settle(const Mutex::Guard &guard);
	Gids next_gids(const Mutex::Guard &guard);

	Adapter &adapter_;
	Mutex mutex_{C2_LOCK_NETWORK};
	List<Entry> entries_;

	SpinLock gid_lock_{C2_LOCK_TABLE}; // a writer holds the mutex too
	// As on RoCE: the link-local address, the first IPv4 address, then the others. An address
	// keeps its index for as long as it can, since programs remember it.
	Gids gids_{};
};

} // namespace c2::driver
