/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// What an adapter's datagram QPs share: the MTU, and the sorting of the datagrams that arrive.
#pragma once

#include "transport/common/udp_port.h"
#include "verbs/address_handles.h"
#include "verbs/counters.h"
#include "verbs/multicast_groups.h"
#include "verbs/strays.h"

namespace c2::emu::datagram {

class DatagramTransport;

class Port : Pinned {
public:
	Port(UdpPort &udp, const AddressHandleTable &address_handles, const MulticastGroups &groups,
	     Counters &counters, Strays &strays);

	UdpPort &udp() const { return udp_; }
	const AddressHandleTable &address_handles() const { return address_handles_; }
	Counters &counters() const { return counters_; }

	// The longest datagram, which is the port's active MTU in verbs.
	u32 mtu() const { return mtu_; }
	void set_link_mtu(u32 link_mtu);

	// Each transport enters itself under its QP's number, for as long as it lives.
	void add(u32 qp, DatagramTransport &transport) { transports_[qp] = &transport; }
	void remove(u32 qp) { transports_.erase(qp); }

private:
	void receive(const DatagramHeader &header, ByteView payload);
	void deliver(u32 qp, const DatagramHeader &header, ByteView payload);

	UdpPort &udp_;
	const AddressHandleTable &address_handles_;
	const MulticastGroups &groups_;
	Counters &counters_;
	Strays &strays_;
	u32 mtu_ = max_datagram;
	std::map<u32, DatagramTransport *> transports_;
};

} // namespace c2::emu::datagram
