// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/datagram/port.h"

#include "transport/datagram/transport.h"

namespace c2::emu::datagram {
namespace {

constexpr u32 smallest_datagram_mtu = 256;
// IPv6's header, UDP's and the adapters' own. The driver reckons the port's MTU with the same.
constexpr u32 datagram_headers = 40 + 8 + sizeof(DatagramHeader);

} // namespace

Port::Port(UdpPort &udp, const AddressHandleTable &address_handles, Counters &counters)
	: udp_(udp), address_handles_(address_handles), counters_(counters)
{
	udp.on_datagram = [this](const DatagramHeader &header, ByteView payload) {
		receive(header, payload);
	};
}

void Port::set_link_mtu(u32 link_mtu)
{
	mtu_ = max_datagram;
	while (mtu_ > smallest_datagram_mtu && mtu_ + datagram_headers > link_mtu)
		mtu_ /= 2;
}

Result<> Port::join(const IpAddress &group, u32 qp)
{
	if (!group.is_multicast())
		return refuse(Status::bad_address);
	if (!groups_.contains(group) && groups_.size() == limits::groups)
		return refuse(Status::out_of_resources);
	std::set<u32> &members = groups_[group];
	if (!members.contains(qp) && members.size() == limits::group_members)
		return refuse(Status::out_of_resources);
	members.insert(qp);
	return {};
}

Result<> Port::leave(const IpAddress &group, u32 qp)
{
	const auto entry = groups_.find(group);
	if (entry == groups_.end() || !entry->second.erase(qp))
		return refuse(Status::bad_address);
	if (entry->second.empty())
		groups_.erase(entry);
	return {};
}

void Port::leave_all(u32 qp)
{
	for (auto &[group, members] : groups_)
		members.erase(qp);
	std::erase_if(groups_, [](const auto &entry) { return entry.second.empty(); });
}

void Port::receive(const DatagramHeader &header, ByteView payload)
{
	// The sender's MTU may be larger, which is no error of the receiving QP.
	if (payload.size() > mtu_) {
		++counters_[Counter::datagrams_dropped];
		return;
	}
	if (!header.path.destination.is_multicast()) {
		deliver(header.destination_qp, header, payload);
		return;
	}
	const auto group = groups_.find(header.path.destination);
	if (group != groups_.end() && header.destination_qp == multicast_qp)
		for (const u32 qp : group->second)
			deliver(qp, header, payload);
}

void Port::deliver(u32 qp, const DatagramHeader &header, ByteView payload)
{
	const auto entry = transports_.find(qp);
	if (entry == transports_.end())
		++counters_[Counter::datagrams_dropped];
	else
		entry->second->deliver(header, payload);
}

} // namespace c2::emu::datagram
