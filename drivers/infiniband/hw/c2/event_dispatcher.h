/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Dispatches the adapter's asynchronous events to their objects, and handles the adapter's death.
#pragma once

#include "cm/listener.h"
#include "verbs/rnic.h"

namespace c2::driver {

class EventDispatcher : Immovable {
public:
	EventDispatcher(Hardware &hardware, Rnic &rnic, ListenerTable &listeners)
		: hardware_(hardware), rnic_(rnic), listeners_(listeners)
	{
	}

	// The work that c2_schedule_events() asks for.
	void run(const ControlGuard &control);

private:
	void drain(const ControlGuard &control);
	void dispatch(const ControlGuard &control, const AsyncEvent &event);
	void handle_adapter_event(EventId id);
	void handle_fatal(const ControlGuard &control);

	Hardware &hardware_;
	Rnic &rnic_;
	ListenerTable &listeners_;
	UnderControl<bool> fatal_handled_;
};

} // namespace c2::driver
