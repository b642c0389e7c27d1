// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "listener.h"

namespace c2::driver {

Result<Owned<Listener>> Listener::create(Adapter &adapter, c2_cm_id *id, const c2_cm_place &place,
					 u32 backlog)
{
	auto listener = TRY(make<Listener>(adapter, id, place, backlog));
	TRY(adapter.listeners.reserve(listener->entry_));
	// A request may come before the reply does.
	listener->entry_.publish(*listener);
	const Result<> started = listener->start();
	if (!started && !place.may_wait)
		return fail(started.error());
	if (!started) {
		c2_warn(adapter.host(), "cannot listen on port %u (error %d): trying again",
			place.local.port, started.error());
		const Mutex::Guard control(adapter.control);
		listener->set_waiting(control, true);
	}
	return listener;
}

void Listener::retry_waiting(Adapter &adapter, const Mutex::Guard &control)
{
	if (!adapter.waiting_listeners)
		return;
	adapter.listeners.for_each(control, [&](Listener &listener) {
		if (listener.waiting_ && listener.start())
			listener.set_waiting(control, false);
	});
}

void Listener::set_waiting(const Mutex::Guard &, bool waiting)
{
	if (std::exchange(waiting_, waiting) != waiting)
		adapter_.waiting_listeners += waiting ? 1 : -1;
}

Result<> Listener::start()
{
	Port port = TRY(reserve_port(adapter_, place_));
	TRY(listen(place_, backlog_));
	port_ = std::move(port);
	return {};
}

Result<> Listener::listen(const c2_cm_place &place, u32 backlog)
{
	VerbsQueue &verbs = adapter_.verbs;
	const Endpoint local = wire_endpoint(place.local);
	if (adapter_.extended()) {
		const extended::Listen request = {.backlog = backlog,
						  .context = entry_.id(),
						  .local = local,
						  .ipv6_only = place.ipv6_only,
						  .traffic_class = place.traffic_class};
		object_.adopt(verbs, TRY(verbs.call(request)).listener);
		return {};
	}

	// The card has no IPv6. A listener on every address of both families gets what there is;
	// one on every IPv6 address gets nothing, but must not fail for the other devices that it
	// covers.
	if (!local.address.is_ipv4() && !local.address.is_any())
		return fail(C2_EAFNOSUPPORT);
	if (!local.address.is_ipv4() && place.ipv6_only)
		return {};
	const request::ListenCreate request = {.context = entry_.id(),
					       .address = local.address.ipv4(),
					       .port = local.port,
					       .backlog = backlog};
	object_.adopt(verbs, TRY(verbs.call(request)).listener);
	return {};
}

Listener::~Listener()
{
	const Mutex::Guard control(adapter_.control);
	set_waiting(control, false);
	object_.destroy();
	entry_.withdraw();
}

void Listener::handle_event(Adapter &adapter, const Mutex::Guard &control, const Message &message)
{
	const EventId id{message.as<Header>().id};
	if (id != EventId::connection_request && id != EventId::wide_connection_request)
		return;
	c2_cm_event event = read_cm_event(message);
	event.kind = c2_cm_event::C2_CM_REQUEST;
	// rdma_cm finds a request's device by its local address, and 127.0.0.1 or ::1 is on none.
	if (const IpAddress local = address_from(event.local.address);
	    local.is_loopback() && adapter.extended())
		if (const IpAddress own = adapter.network.own_address(local); !own.is_any())
			copy_address(event.local.address, own);
	const Listener *listener = adapter.listeners.find(control, message.as<Event>().context);
	if (!listener || c2_cm_notify(listener->id_.get(), &event))
		(void)reject(adapter, event.request);
}

} // namespace c2::driver

using namespace c2::driver;

int c2_cm_listen(c2_adapter *adapter, c2_cm_id *id, const c2_cm_place *place, uint32_t backlog,
		 c2_listener **listener)
{
	return hand_over(Listener::create(Adapter::of(adapter), id, *place, backlog), listener);
}

void c2_cm_stop_listening(c2_listener *listener)
{
	Delete{}(static_cast<Listener *>(listener));
}
