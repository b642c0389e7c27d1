/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Chooses each QP's transport, and owns the ports that the transports share.
#pragma once

#include "transport/datagram/port.h"
#include "transport/iwarp/transport.h"
#include "transport/paired/port.h"
#include "transport/paired/timeouts.h"

namespace c2::emu {

class Transports : Pinned {
public:
	Transports(iwarp::Context &context, const paired::Timeouts &paired_timeouts)
		: context_(context), paired_timeouts_(paired_timeouts)
	{
	}

	// Opens the adapters' own TCP and UDP port. Until then there is only the card's iWARP.
	Result<> open_extended_ports(const AddressHandleTable &address_handles);
	// The extended ports must be open.
	datagram::Port &datagram_port() { return *datagram_port_; }

	// For an idle QP that connects or accepts.
	iwarp::IwarpTransport &attach_iwarp(QueuePair &qp);
	// For an idle QP that becomes ready to receive. The extended ports must be open.
	void attach_for_rtr(QueuePair &qp);
	// Drops what the ports know of a QP that is being destroyed.
	void forget(const QueuePair &qp);

private:
	iwarp::Context &context_;
	const paired::Timeouts &paired_timeouts_;
	iwarp::Extensions iwarp_extensions_;
	std::optional<UdpPort> udp_port_;
	std::optional<datagram::Port> datagram_port_;
	std::optional<paired::Port> paired_port_;
};

} // namespace c2::emu
