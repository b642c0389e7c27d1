/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Takes the adapter's asynchronous events (queue 2) to the objects that they concern.
#pragma once

#include <c2/events.h>

#include "host_queue.h"

namespace c2::driver {

class Adapter;

class Events : Pinned {
public:
	explicit Events(Adapter &adapter) : adapter_(adapter) {}

	Result<> init(const QueueGeometry &geometry, const SharedWord<u16> &producer);
	u64 ring() const { return queue_.bus_address(); }
	bool waiting() const { return queue_.has_news(); }

	// The work that c2_schedule_events() asks for.
	void run();
	// Handles the events that have arrived, so that none is mistaken for news of what follows.
	void catch_up(const Mutex::Guard &control);
	// Has run() notify the CQs that hold completions of the driver's own making.
	void announce_flushes();

private:
	void dispatch(const Mutex::Guard &control, const Message &message);
	void adapter_event(EventId id);
	void mourn(const Mutex::Guard &control);

	Adapter &adapter_;
	Atomic<bool> flushes_to_announce_;
	// Under the control mutex.
	HostQueue queue_;
	bool mourned_ = false;
};

} // namespace c2::driver
