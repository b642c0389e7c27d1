/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// What the verbs objects of an open RNIC share.
#pragma once

#include "adapter/faults.h"
#include "adapter/mailbox.h"
#include "adapter/queue_table.h"
#include "adapter/send_poller.h"
#include "adapter/stag_table.h"

namespace c2::emu {

struct AdapterOptions {
	MacAddress host_mac;
	bool classic = false;
	bool crc = false;

	MacAddress rdma_mac() const
	{
		MacAddress mac = host_mac;
		mac[0] ^= 0x04;
		return mac;
	}
};

struct Hardware {
	const AdapterOptions &options;
	Bus &bus;
	AdapterRam &ram;
	Interrupts &interrupts;
	Mailbox &mailbox;
	iwarp::Context &wire;
	Faults &faults;
	StagSequence &stag_sequence;
};

// Nanoseconds, which is the clock of completion timestamps.
inline u64 adapter_clock()
{
	return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
}

// Handles rotate, so that a stale one stays invalid for long, and are never 0.
template <typename Map>
u32 advance_to_unused(u32 &handle, const Map &taken)
{
	do
		++handle;
	while (handle == 0 || taken.contains(handle));
	return handle;
}

struct Services : Hardware {
	bool extended; // the host has opted in
	u64 rnic_context;
	StagTable stags{bus, ram, stag_sequence};
	QueueTable queues;
	SendPoller poller{wire.loop};

	EventLoop &loop() const { return wire.loop; }

	Event event(EventId id, ObjectType type, u32 handle, u64 context) const
	{
		return {.header = {.id = u8(id), .context = rnic_context},
			.context = context,
			.type = type,
			.handle = handle};
	}
};

} // namespace c2::emu
