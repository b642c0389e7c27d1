/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Chooses each QP's transport, and owns the ports that the transports share.
#pragma once

#include "transport/datagram/port.h"
#include "transport/iwarp/transport.h"
#include "transport/paired/port.h"
#include "transport/paired/timeouts.h"
#include "transport/roce/port.h"

namespace c2::emu {

class Transports : Pinned {
public:
	Transports(iwarp::Context &context, const paired::Timeouts &paired_timeouts, Strays &strays)
		: context_(context), paired_timeouts_(paired_timeouts), strays_(strays)
	{
	}

	// Until one of these two is called, there is only the card's iWARP. The first opens the
	// adapters' own TCP and UDP port.
	Result<> open_extended_ports(const AddressHandleTable &address_handles);
	void open_roce_port(roce::Context &context)
	{
		roce_port_.emplace(context, groups_, strays_);
	}

	// One of them must have been called.
	bool carries(QpType type) const;
	void set_link_mtu(u32 mtu);
	roce::Port &roce_port() { return *roce_port_; }
	MulticastGroups &groups() { return groups_; }
	// Those in the host's own table.
	std::size_t roce_address_handles() const
	{
		return roce_port_ ? roce_port_->address_handle_count() : 0;
	}

	// For an idle QP that connects or accepts.
	iwarp::IwarpTransport &attach_iwarp(QueuePair &qp);
	// For an idle QP that becomes ready to receive.
	void attach_for_rtr(QueuePair &qp);
	// Drops what the ports know of a QP that is being destroyed.
	void forget(const QueuePair &qp);

private:
	iwarp::Context &context_;
	const paired::Timeouts &paired_timeouts_;
	Strays &strays_;
	iwarp::Extensions iwarp_extensions_;
	MulticastGroups groups_;
	std::optional<roce::Port> roce_port_;
	std::optional<UdpPort> udp_port_;
	std::optional<datagram::Port> datagram_port_;
	std::optional<paired::Port> paired_port_;
};

} // namespace c2::emu
