// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/datagram/port.h"

#include "transport/datagram/transport.h"
#include "verbs/datagram.h"

namespace c2::emu::datagram {
namespace {

static_assert(datagram_overhead == 40 + 8 + sizeof(DatagramHeader));

} // namespace

Port::Port(UdpPort &udp, const AddressHandleTable &address_handles, const MulticastGroups &groups,
	   Counters &counters, Strays &strays)
	: udp_(udp), address_handles_(address_handles), groups_(groups), counters_(counters),
	  strays_(strays)
{
	udp.on_datagram = [this](const DatagramHeader &header, ByteView payload) {
		receive(header, payload);
	};
}

void Port::set_link_mtu(u32 link_mtu)
{
	mtu_ = datagram_mtu(link_mtu, datagram_overhead);
}

void Port::receive(const DatagramHeader &header, ByteView payload)
{
	// The sender's MTU may be larger, which is no error of the receiving QP.
	if (payload.size() > mtu_) {
		strays_.packet(datagram_over_mtu(payload.size(), mtu_));
		++counters_[Counter::datagrams_dropped];
		return;
	}
	if (!header.path.destination.is_multicast()) {
		deliver(header.destination_qp, header, payload);
		return;
	}
	const std::set<u32> *members = groups_.members(header.path.destination);
	if (members && header.destination_qp == multicast_qp)
		for (const u32 qp : *members)
			deliver(qp, header, payload);
}

void Port::deliver(u32 qp, const DatagramHeader &header, ByteView payload)
{
	const auto entry = transports_.find(qp);
	if (entry != transports_.end() && entry->second->is_ready()) {
		entry->second->deliver(header, payload);
		return;
	}
	++counters_[Counter::datagrams_dropped];
	strays_.message(flow_to(header.path.source, header.path.destination, qp), QpType::datagram);
}

} // namespace c2::emu::datagram
