// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "net/network_mirror.h"

namespace c2::driver {
namespace {

constexpr u32 link_local_gid = 0;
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

// The adapter follows the unicast routes of the main table. Linux reports only the best route to
// each prefix, so if that is of another type or leaves by another interface, the adapter's goes.
bool route_change(const c2_route &route, c2_network_change &change)
{
	if (!route.in_main_table)
		return false;
	change = {.kind = c2_network_change::C2_CHANGE_ROUTE,
		  .present = !route.deleted && route.unicast && route.on_rdma_interface,
		  .prefix_length = route.prefix_length};
	copy_address(change.address, address_from(route.destination));
	copy_address(change.gateway, address_from(route.gateway));
	return true;
}

void NetworkMirror::init()
{
	const Capabilities &caps = hardware_.capabilities();
	const auto mac = std::bit_cast<MacAddress>(caps.rdma_mac);
	IpAddress first = {};
	if (caps.ip_gids)
		first = IpAddress::link_local(mac);
	else
		__builtin_memcpy(&first, mac.data(), mac.size());
	gids_.lock()->front() = first;
}

// The adapter derives its link-local address from its MAC, so that one is never sent.
bool NetworkMirror::concerns_adapter(const c2_network_change &change)
{
	const Capabilities &caps = hardware_.capabilities();
	if (!is_address(change))
		return caps.routes;
	const IpAddress address = address_from(change.address);
	return address.is_ipv4() || (caps.ipv6 && address != gid(link_local_gid));
}

void NetworkMirror::change(const c2_network_change &change)
{
	if (!concerns_adapter(change))
		return;

	const auto entries = entries_.lock();
	entries->erase_if(
		[&](const Entry &entry) { return have_same_subject(entry.change, change); });
	const Result<> applied =
		entries->append({change}).and_then([&](Entry *entry) { return apply(*entry); });
	if (!applied && !hardware_.device().dead())
		c2_warn(hardware_.host(), "the adapter has not taken a change to %s: error %d",
			is_address(change) ? "an address" : "a route", applied.error());
	settle(*entries);
}

// A refused change is repeated after 1, 2, 4, 8... health checks, so one that the adapter never
// accepts costs little.
void NetworkMirror::retry_refused()
{
	const auto entries = entries_.lock();
	bool changed = false;
	entries->for_each([&](Entry &entry) {
		if (entry.applied)
			return;
		++entry.health_checks;
		if (!std::has_single_bit(entry.health_checks))
			return;
		const Result<> applied = apply(entry);
		if (applied)
			changed = true;
	});
	if (changed)
		settle(*entries);
}

Result<> NetworkMirror::apply(Entry &entry)
{
	Commands &commands = hardware_.commands();
	const Result<> sent = is_address(entry.change) ? commands.change_address(entry.change)
						       : commands.change_route(entry.change);
	// Linux also reports the removal of addresses that it never announced.
	const bool nothing_to_remove = !entry.change.present && !sent && sent.error() != C2_ENOMEM;
	entry.applied = sent || nothing_to_remove;
	return entry.applied ? Result<>{} : sent;
}

// Forgets the changes that are done with, and brings the GID table up to date.
void NetworkMirror::settle(List<Entry> &entries)
{
	entries.erase_if(
		[](const Entry &entry) { return entry.applied && !entry.is_live_address(); });
	if (!hardware_.capabilities().ip_gids)
		return;
	const Gids before = *gids_.lock();
	const Gids after = next_gids(before, entries);
	// Linux rebuilds its GID table at each event, while rdma_cm uses it, so events must be
	// rare.
	if (after == before)
		return;
	*gids_.lock() = after;
	c2_notify(hardware_.host(), C2_EVENT_GID_CHANGE, nullptr);
}

// An address that finds the GID table full still works with rdma_cm, and gets the next free index.
NetworkMirror::Gids NetworkMirror::next_gids(Gids gids, List<Entry> &entries)
{
	const auto from_ipv4_gid = std::span(gids).subspan(ipv4_gid);
	const auto is_free = [](const IpAddress &gid) { return gid == IpAddress{}; };
	const auto is_ipv4 = [](const IpAddress &gid) { return gid.is_ipv4(); };

	for (IpAddress &gid : from_ipv4_gid) {
		const auto has_this_gid = [&](const Entry &entry) {
			return entry.is_live_address() && address_from(entry.change.address) == gid;
		};
		if (!entries.find(has_this_gid))
			gid = {};
	}
	IpAddress *first_ipv4 = find(from_ipv4_gid, is_ipv4);
	if (first_ipv4)
		std::swap(gids[ipv4_gid], *first_ipv4);

	entries.for_each([&](const Entry &entry) {
		const IpAddress address = address_from(entry.change.address);
		if (!entry.is_live_address() ||
		    find(from_ipv4_gid, [&](const IpAddress &gid) { return gid == address; }))
			return;
		IpAddress *place = find(from_ipv4_gid.subspan(address.is_ipv4() ? 0 : 1), is_free);
		if (place)
			*place = address;
	});
	return gids;
}

IpAddress NetworkMirror::gid(u32 index)
{
	return index < max_gids ? (*gids_.lock())[index] : IpAddress{};
}

// The link-local address is the last choice, since the interface may have been given another.
IpAddress NetworkMirror::own_address(const IpAddress &like)
{
	const auto gids = gids_.lock();
	if (like.is_ipv4())
		return (*gids)[ipv4_gid];
	const IpAddress *global =
		find(std::span(*gids).subspan(ipv4_gid),
		     [](const IpAddress &gid) { return !gid.is_ipv4() && !gid.is_any(); });
	return global ? *global : (*gids)[link_local_gid];
}

} // namespace c2::driver
