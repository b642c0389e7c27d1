// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "device/rnic.h"

#include <algorithm>

namespace c2::emu {

Rnic::Rnic(const Hardware &hardware, u64 context)
	: network_(hardware.network), roce_context_(hardware.roce_context), context_(context),
	  events_(hardware.loop, hardware.diagnostics.shuffle, hardware.mailbox,
		  hardware.interrupts, context),
	  stags_(hardware.dma, hardware.ram.heap(), hardware.stag_sequence),
	  address_handles_(hardware.limits.max_ah), strays_(queues_, hardware.diagnostics),
	  transports_(hardware.iwarp_context, hardware.paired_timeouts, strays_),
	  queues_(hardware.loop, stags_, events_, hardware.faults, hardware.diagnostics,
		  hardware.poll_cpus),
	  query_commands_(hardware.ram, hardware.network, hardware.counters, hardware.limits,
			  context),
	  address_commands_(hardware.network, transports_), memory_commands_(stags_, queues_),
	  cq_commands_(queues_, hardware.ram, hardware.interrupts),
	  srq_commands_(queues_, hardware.ram),
	  qp_commands_(queues_, transports_, hardware.ram, hardware.dma),
	  connection_commands_(queues_, transports_, hardware.iwarp_context, events_,
			       hardware.mailbox),
	  address_handle_commands_(address_handles_),
	  multicast_commands_(transports_.groups(), queues_),
	  roce_port_commands_(transports_, hardware.ram), commands_(hardware.mailbox)
{
}

Rnic::~Rnic()
{
	network_.on_link_change = {};
}

Result<> Rnic::open(net::Mode mode)
{
	commands_.add_classic(query_commands_, address_commands_, memory_commands_, cq_commands_,
			      qp_commands_);
	if (mode == net::Mode::roce) {
		transports_.open_roce_port(roce_context_);
		qp_commands_.use_roce_format();
		commands_.add_roce(qp_commands_, srq_commands_, roce_port_commands_);
		enable_extension();
		return {};
	}
	commands_.add_classic(connection_commands_);
	if (mode == net::Mode::classic)
		return {};
	return transports_.open_extended_ports(address_handles_).transform([&] {
		commands_.add_extended(connection_commands_, address_handle_commands_);
		enable_extension();
	});
}

// What both extended ports have.
void Rnic::enable_extension()
{
	commands_.add_extended(query_commands_, address_commands_, memory_commands_, cq_commands_,
			       srq_commands_, qp_commands_, multicast_commands_);
	query_commands_.advertise_extended_objects();
	events_.use_extended_events();
	network_.on_link_change = [this] {
		post_event(network_.link_up() ? AsyncEvent::link_up : AsyncEvent::link_down);
	};
}

void Rnic::post_event(AsyncEvent event)
{
	events_.post(event, {ObjectType::adapter, rnic_handle, context_});
}

Inventory Rnic::inventory() const
{
	Inventory inventory = {
		{{"qps", queues_.qps().size()},
		 {"cqs", queues_.cqs().size()},
		 {"srqs", queues_.srqs().size()},
		 {"regions", stags_.region_count()},
		 {"windows", stags_.window_count()},
		 {"address_handles", address_handles_.size() + transports_.roce_address_handles()},
		 {"listeners", connection_commands_.listener_count()}}};
	for (const auto &qp : queues_.qps().all()) {
		std::string peer;
		if (const Transport *transport = qp->transport())
			for (const auto &[local, remote] : transport->connections()) {
				inventory.connections.push_back({qp->number(), local, remote});
				peer = text_of(remote);
			}
		if (const QpAttributes &attributes = qp->attributes(); attributes.peer_qp)
			peer = std::format("QP {:#x} at {}", attributes.peer_qp,
					   text_of(attributes.path.destination));
		inventory.qps.push_back({qp->diagnosis().owner(), qp->type(), qp->state(), peer,
					 qp->outstanding_sends(), qp->outstanding_receives()});
	}
	std::ranges::sort(inventory.qps, {}, [](const Inventory::Qp &qp) { return qp.owner.qp; });
	return inventory;
}

void Rnic::note_pairing(u32 page, u32 qp_number, const PairingAttributes &attributes)
{
	if (QueuePair *qp = queues_.find_qp(qp_number);
	    qp && qp->send_queue().doorbell_page() == page)
		qp->diagnosis().pairing_attributes = attributes;
}

void Rnic::reset_connections()
{
	for (const auto &qp : queues_.qps().all())
		if (Transport *transport = qp->transport())
			transport->reset_connections();
}

void Rnic::fail_qps()
{
	// No program owns the GSI QP, and Linux would not make it anew.
	for (const auto &qp : queues_.qps().all())
		if (qp->is_ready() &&
		    !(qp->type() == QpType::datagram && qp->number() == roce::gsi_qp &&
		      qp->send_queue().format().has_infiniband_states))
			qp->inject_failure("qp-error");
}

} // namespace c2::emu
