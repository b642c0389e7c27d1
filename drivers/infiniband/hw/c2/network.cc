// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "network.h"

#include "adapter.h"

namespace c2::driver {
namespace {

constexpr u32 ipv4_gid = 1;

bool is_address(const c2_network_change &change)
{
	return change.kind == c2_network_change::C2_CHANGE_ADDRESS;
}

bool have_same_subject(const c2_network_change &one, const c2_network_change &other)
{
	return one.kind == other.kind && one.prefix_length == other.prefix_length &&
	       address_from(one.address) == address_from(other.address);
}

template <typename Matches>
IpAddress *find(std::span<IpAddress> gids, Matches &&matches)
{
	for (IpAddress &gid : gids)
		if (matches(gid))
			return &gid;
	return nullptr;
}

} // namespace

void Network::init(const MacAddress &mac)
{
	if (adapter_.extended())
		gids_[0] = IpAddress::link_local(mac);
	else
		__builtin_memcpy(gids_.data(), mac.data(), mac.size());
}

void Network::change(const c2_network_change &change)
{
	// The adapter derives its link-local address from its MAC, so that one is never sent. The
	// card has no IPv6, and is not known to take routes.
	const IpAddress address = address_from(change.address);
	if (adapter_.extended() ? is_address(change) && address == gid(0)
				: !is_address(change) || !address.is_ipv4())
		return;

	const Mutex::Guard guard(mutex_);
	entries_.erase_if(
		[&](const Entry &entry) { return have_same_subject(entry.change, change); });
	const Result<> applied =
		entries_.append({change}).and_then([&](Entry *entry) { return apply(*entry); });
	if (!applied && !adapter_.device.dead())
		c2_warn(adapter_.host(), "the adapter has not taken a change to %s: error %d",
			is_address(change) ? "an address" : "a route", applied.error());
	settle(guard);
}

// After 1, 2, 4, 8... checks, so that a change which the adapter will never take costs little.
void Network::retry_refused()
{
	const Mutex::Guard guard(mutex_);
	bool changed = false;
	entries_.for_each([&](Entry &entry) {
		if (!entry.applied && std::has_single_bit(++entry.health_checks) && apply(entry))
			changed = true;
	});
	if (changed)
		settle(guard);
}

Result<> Network::apply(Entry &entry)
{
	const Result<> sent = send(entry.change);
	// Linux also reports the removal of addresses that it never announced.
	const bool nothing_to_remove = !entry.change.present && !sent && sent.error() != C2_ENOMEM;
	entry.applied = sent || nothing_to_remove;
	return entry.applied ? Result<>{} : sent;
}

Result<> Network::send(const c2_network_change &change)
{
	using Classic = request::SetConfiguration;
	VerbsQueue &verbs = adapter_.verbs;
	const IpAddress address = address_from(change.address);
	if (!adapter_.extended())
		TRY(verbs.call_with_retry(Classic{
			.selector = change.present ? Classic::add_address : Classic::delete_address,
			.address = address.ipv4(),
			.netmask = u32(~u64{0} << (32 - change.prefix_length))}));
	else if (is_address(change))
		TRY(verbs.call_with_retry(
			extended::SetAddress{.address = address,
					     .prefix_length = change.prefix_length,
					     .present = change.present}));
	else
		TRY(verbs.call_with_retry(
			extended::SetRoute{.destination = address,
					   .gateway = address_from(change.gateway),
					   .prefix_length = change.prefix_length,
					   .present = change.present}));
	return {};
}

// Forgets the changes that are done with, and brings the GID table up to date.
void Network::settle(const Mutex::Guard &guard)
{
	entries_.erase_if(
		[](const Entry &entry) { return entry.applied && !entry.is_live_address(); });
	if (!adapter_.extended())
		return;
	// The event rebuilds Linux's table under the connection manager's feet, so it must be rare.
	const Gids gids = next_gids(guard);
	if (gids == gids_)
		return;
	{
		const SpinLock::Guard gid_guard(gid_lock_);
		gids_ = gids;
	}
	c2_notify(adapter_.host(), C2_EVENT_GID_CHANGE, nullptr);
}

// An address that finds no room still serves rdma_cm, and gets the next place that is freed.
Network::Gids Network::next_gids(const Mutex::Guard &)
{
	Gids gids = gids_;
	const auto from_ipv4_gid = std::span(gids).subspan(ipv4_gid);
	const auto is_free = [](const IpAddress &gid) { return gid == IpAddress{}; };

	for (IpAddress &gid : from_ipv4_gid)
		if (!entries_.find([&](const Entry &entry) {
			    return entry.is_live_address() &&
				   address_from(entry.change.address) == gid;
		    }))
			gid = {};
	if (IpAddress *first =
		    find(from_ipv4_gid, [](const IpAddress &gid) { return gid.is_ipv4(); }))
		std::swap(gids[ipv4_gid], *first);

	entries_.for_each([&](const Entry &entry) {
		const IpAddress address = address_from(entry.change.address);
		if (!entry.is_live_address() ||
		    find(from_ipv4_gid, [&](const IpAddress &gid) { return gid == address; }))
			return;
		if (IpAddress *place =
			    find(from_ipv4_gid.subspan(address.is_ipv4() ? 0 : 1), is_free))
			*place = address;
	});
	return gids;
}

Result<> Network::set_mtu(u32 mtu)
{
	if (adapter_.extended())
		TRY(adapter_.verbs.call(extended::SetMtu{.mtu = mtu}));
	return {};
}

IpAddress Network::gid(u32 index)
{
	const SpinLock::Guard guard(gid_lock_);
	return index < gids_.size() ? gids_[index] : IpAddress{};
}

// The link-local address is the last choice, since the interface may have been given another.
IpAddress Network::own_address(const IpAddress &like)
{
	const SpinLock::Guard guard(gid_lock_);
	if (like.is_ipv4())
		return gids_[ipv4_gid];
	const IpAddress *global =
		find(std::span(gids_).subspan(ipv4_gid),
		     [](const IpAddress &gid) { return !gid.is_ipv4() && !gid.is_any(); });
	return global ? *global : gids_[0];
}

} // namespace c2::driver

using namespace c2::driver;

void c2_network_apply(c2_adapter *adapter, const c2_network_change *change)
{
	Adapter::of(adapter).network.change(*change);
}

int c2_network_set_mtu(c2_adapter *adapter, uint32_t mtu)
{
	return code_of(Adapter::of(adapter).network.set_mtu(mtu));
}

void c2_network_gid(c2_adapter *adapter, uint32_t index, uint8_t gid[16])
{
	copy_address(gid, Adapter::of(adapter).network.gid(index));
}
