/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The open RNIC: all that lives from the host's RNIC open to its close, or to a reset. This class
// only assembles the verbs objects, the transports and the handlers of the commands.
#pragma once

#include "device/commands/address.h"
#include "device/commands/address_handle.h"
#include "device/commands/connection.h"
#include "device/commands/cq.h"
#include "device/commands/memory.h"
#include "device/commands/multicast.h"
#include "device/commands/qp.h"
#include "device/commands/query.h"
#include "device/commands/roce_port.h"
#include "device/commands/srq.h"
#include "device/inventory.h"

namespace c2::emu {

class Rnic : Pinned {
public:
	// The parts of the adapter that outlive an RNIC. The constructor gives each member those
	// that it uses.
	struct Hardware {
		EventLoop &loop;
		DmaSpace &dma;
		net::Network &network;
		AdapterRam &ram;
		Interrupts &interrupts;
		Mailbox &mailbox;
		Counters &counters;
		Diagnostics &diagnostics;
		FaultTrigger &faults;
		StagSequence &stag_sequence;
		iwarp::Context &iwarp_context;
		const paired::Timeouts &paired_timeouts;
		roce::Context &roce_context;
		const UserLimits &limits;
		const std::optional<CpuSet> &poll_cpus;
	};

	Rnic(const Hardware &hardware, u64 context);
	~Rnic();
	// Chooses the commands and the transports. It is called once, before all else.
	Result<> open(net::Mode mode);

	// Carries out a command and replies. Returns false if it does not know the id.
	bool execute(ByteView message) { return commands_.execute(message); }
	void ring(u32 page, u32 queue) const { queues_.ring_doorbell(page, queue); }
	Inventory inventory() const;
	// A process can speak only for its own QPs.
	void note_pairing(u32 page, u32 qp_number, const PairingAttributes &attributes);

	// Injected faults.
	void reset_connections();
	void fail_qps();
	void report_fatal_error() { post_event(AsyncEvent::adapter_fatal); }

private:
	void enable_extension();
	void post_event(AsyncEvent event);

	net::Network &network_;
	roce::Context &roce_context_;
	u64 context_;

	// Each member may use those above it. QPs own their transports, and so follow the ports.
	EventReporter events_;
	StagTable stags_;
	AddressHandleTable address_handles_;
	Strays strays_; // looks into queues_, but only when something arrives
	Transports transports_;
	QueueSet queues_;

	QueryCommands query_commands_;
	AddressCommands address_commands_;
	MemoryCommands memory_commands_;
	CqCommands cq_commands_;
	SrqCommands srq_commands_;
	QpCommands qp_commands_;
	ConnectionCommands connection_commands_;
	AddressHandleCommands address_handle_commands_;
	MulticastCommands multicast_commands_;
	RocePortCommands roce_port_commands_;
	CommandTable commands_;
};

} // namespace c2::emu
