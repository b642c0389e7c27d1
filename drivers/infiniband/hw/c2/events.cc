// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "events.h"

#include "cq.h"
#include "listener.h"
#include "qp.h"
#include "srq.h"

namespace c2::driver {
namespace {

// So that an adapter that never stops cannot hold the control mutex for ever.
constexpr u32 events_per_run = 1024;

} // namespace

Result<> Events::init(const QueueGeometry &geometry, const SharedWord<u16> &producer)
{
	return queue_.init(adapter_.device, geometry, producer);
}

void Events::run()
{
	const Mutex::Guard control(adapter_.control);
	catch_up(control);
	if (adapter_.device.dead() && !std::exchange(mourned_, true))
		mourn(control);
	if (flushes_to_announce_.exchange(false))
		adapter_.cqs.for_each(control, [](Cq &cq) { cq.announce_flushes(); });
}

void Events::catch_up(const Mutex::Guard &control)
{
	Message message;
	for (u32 count = 0; !adapter_.device.dead() && queue_.pop(message);) {
		dispatch(control, message);
		if (++count == events_per_run)
			return c2_schedule_events(adapter_.host());
	}
}

void Events::announce_flushes()
{
	flushes_to_announce_.store(true);
	c2_schedule_events(adapter_.host());
}

// An event for an object that has gone finds nothing in the tables.
void Events::dispatch(const Mutex::Guard &control, const Message &message)
{
	const Event &event = message.as<Event>();
	const EventId id{event.header.id};
	c2_trace_event(adapter_.host(), event.header.id, u8(event.header.status), event.context);

	switch (event.type) {
	case ObjectType::qp:
		if (Qp *qp = adapter_.qps.find(control, event.context))
			qp->handle_event(control, message);
		return;
	case ObjectType::listener:
		return Listener::handle_event(adapter_, control, message);
	case ObjectType::cq:
		if (const Cq *cq = adapter_.cqs.find(control, event.context))
			cq->report_overrun();
		return;
	case ObjectType::srq:
		if (const Srq *srq = adapter_.srqs.find(control, event.context);
		    srq && id == EventId::srq_limit)
			c2_notify(adapter_.host(), C2_EVENT_SRQ_LIMIT, srq->owner());
		return;
	case ObjectType::adapter:
		return adapter_event(id);
	}
	c2_warn(adapter_.host(), "dropped event %#x for an object of type %u", event.header.id,
		u32(ObjectType(event.type)));
}

void Events::adapter_event(EventId id)
{
	if (id == EventId::link_up || id == EventId::link_down)
		c2_notify_link(adapter_.host(), id == EventId::link_up);
	else if (id == EventId::adapter_fatal)
		adapter_.device.give_up("it reported a fatal error");
}

// A dead adapter cannot close its connections or flush its queues, so the driver does.
void Events::mourn(const Mutex::Guard &control)
{
	c2_mark_alive(adapter_.host(), false);
	c2_notify(adapter_.host(), C2_EVENT_DEVICE_FATAL, nullptr);
	c2_notify_link(adapter_.host(), false);
	adapter_.qps.for_each(control, [&](Qp &qp) { qp.abandon(control); });
	// A provider flushes its own, once it polls.
	adapter_.cqs.for_each(control, [](Cq &cq) {
		if (cq.bypassed())
			cq.notify();
	});
	c2_schedule_recovery(adapter_.host(), 0);
}

} // namespace c2::driver

void c2_adapter_events(c2_adapter *adapter)
{
	c2::driver::Adapter::of(adapter).events.run();
}
