/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Keeps the adapter's addresses and routes the same as Linux's, and makes the GID table of them.
#pragma once

#include "base/list.h"
#include "hw/hardware.h"

namespace c2::driver {

// Decides what a change to Linux's routes means for the adapter. Returns false if it means nothing.
bool route_change(const c2_route &route, c2_network_change &change);

class NetworkMirror : Immovable {
public:
	explicit NetworkMirror(Hardware &hardware) : hardware_(hardware) {}

	// The hardware must know its MAC address by now.
	void init();
	void change(const c2_network_change &change);
	// Repeats the changes that the adapter has refused. It is called at each health check.
	void retry_refused();
	IpAddress gid(u32 index);
	// An address of the interface in the same family as `like`, or all zeros.
	IpAddress own_address(const IpAddress &like);

private:
	// As on RoCE: the link-local address, the first IPv4 address, then the others. An address
	// keeps its index for as long as it can, since programs remember it.
	using Gids = std::array<IpAddress, max_gids>;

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

	bool concerns_adapter(const c2_network_change &change);
	Result<> apply(Entry &entry);
	void settle(List<Entry> &entries);
	static Gids next_gids(Gids gids, List<Entry> &entries);

	Hardware &hardware_;
	Locked<List<Entry>, Mutex<C2_LOCK_NETWORK>> entries_;
	Locked<Gids, SpinLock<C2_LOCK_TABLE>> gids_; // only a holder of the entries changes them
};

} // namespace c2::driver
