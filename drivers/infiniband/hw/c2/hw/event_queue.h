/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The adapter's asynchronous events (queue 2).
#pragma once

#include <c2/events.h>

#include "hw/address.h"
#include "hw/host_queue.h"

namespace c2::driver {

struct AsyncEvent {
	EventId id() const { return EventId{message.as<Header>().id}; }
	Status status() const { return message.as<Header>().status; }
	ObjectType object_type() const { return message.as<Event>().type; }
	// The object's id in the driver's table.
	u64 object_id() const { return message.as<Event>().context; }
	// Decodes a connect result or a connection request of either level. The private data stays
	// in this event.
	c2_cm_event connection() const;

	Message message;
};

class EventQueue : Immovable {
public:
	Result<> init(const Device &device, const QueueGeometry &geometry,
		      const SharedWord<u16> &producer)
	{
		return queue_.init(device, geometry, producer);
	}

	u64 ring() const { return queue_.bus_address(); }
	bool pending() const { return queue_.pending(); }
	bool pop(const ControlGuard &, AsyncEvent &event) { return queue_.pop(event.message); }

private:
	HostQueue queue_;
};

} // namespace c2::driver
