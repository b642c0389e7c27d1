// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "network.h"

#include "adapter.h"

namespace c2::driver {
namespace {

constexpr u32 ipv4_gid = 1;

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
	const IpAddress address = address_from(change.address);
	Result<> result;
	if (!adapter_.extended())
		result = change_classic(change);
	else if (change.kind == c2_network_change::C2_CHANGE_ADDRESS)
		result = change_address(address, change);
	else
		result = adapter_.verbs
				 .call(extended::SetRoute{.destination = address,
							  .gateway = address_from(change.gateway),
							  .prefix_length = change.prefix_length,
							  .present = change.present})
				 .transform([](auto) {});

	// Linux also reports the removal of addresses that it never announced.
	if (!result && change.present && !adapter_.device.dead())
		c2_warn(adapter_.host(), "the adapter refused %s: error %d",
			change.kind == c2_network_change::C2_CHANGE_ADDRESS ? "an address"
									    : "a route",
			result.error());
}

// The card has no IPv6, and is not known to take routes.
Result<> Network::change_classic(const c2_network_change &change)
{
	using Request = request::SetConfiguration;
	const IpAddress address = address_from(change.address);
	if (change.kind == c2_network_change::C2_CHANGE_ADDRESS && address.is_ipv4())
		TRY(adapter_.verbs.call(Request{
			.selector = change.present ? Request::add_address : Request::delete_address,
			.address = address.ipv4(),
			.netmask = u32(~u64{0} << (32 - change.prefix_length))}));
	return {};
}

Result<> Network::change_address(const IpAddress &address, const c2_network_change &change)
{
	// The adapter always has that one.
	if (address == gid(0))
		return {};
	const auto reply =
		adapter_.verbs.call(extended::SetAddress{.address = address,
							 .prefix_length = change.prefix_length,
							 .present = change.present});
	// The event rebuilds the table under the connection manager's feet, so it must be rare.
	if ((reply || !change.present) && update_gids(address, change.present))
		c2_notify(adapter_.host(), C2_EVENT_GID_CHANGE, nullptr);
	TRY(reply);
	return {};
}

// Returns whether the table changed. An address that finds no room still serves rdma_cm.
bool Network::update_gids(const IpAddress &address, bool present)
{
	const SpinLock::Guard guard(lock_);
	const auto find = [&](u32 first, auto &&matches) -> IpAddress * {
		for (IpAddress &gid : std::span(gids_).subspan(first))
			if (matches(gid))
				return &gid;
		return nullptr;
	};

	IpAddress *place = find(ipv4_gid, [&](const IpAddress &gid) { return gid == address; });
	if (present == (place != nullptr))
		return false;
	if (present) {
		place = find(address.is_ipv4() ? ipv4_gid : ipv4_gid + 1,
			     [](const IpAddress &gid) { return gid == IpAddress{}; });
		if (place)
			*place = address;
		return place;
	}
	*place = {};
	if (place == &gids_[ipv4_gid])
		if (IpAddress *next =
			    find(ipv4_gid, [](const IpAddress &gid) { return gid.is_ipv4(); }))
			std::swap(*place, *next);
	return true;
}

Result<> Network::set_mtu(u32 mtu)
{
	if (adapter_.extended())
		TRY(adapter_.verbs.call(extended::SetMtu{.mtu = mtu}));
	return {};
}

IpAddress Network::gid(u32 index)
{
	const SpinLock::Guard guard(lock_);
	return index < gids_.size() ? gids_[index] : IpAddress{};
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
