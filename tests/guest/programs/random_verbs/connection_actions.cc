// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Random use of rdma_cm. All connections stay within the guest, mostly between its processes.
#include "worker.h"

#include <algorithm>

namespace verbs::random {
namespace {

constexpr size_t most_ids = 6;
constexpr int resolve_timeout_ms = 2000;

Address some_port(Dice &dice)
{
	static const std::array ports{Address::local(18'600), Address::local(18'601),
				      Address::local(18'602), Address::local(18'603)};
	return ports[dice.below(ports.size())];
}

rdma_cm_id *new_id(Thread &thread)
{
	if (thread.ids.size() >= most_ids)
		return nullptr;
	rdma_cm_id *id = nullptr;
	must_succeed(rdma_create_id(thread.events, &id, nullptr, RDMA_PS_TCP), "rdma_create_id");
	return thread.ids.emplace_back(id);
}

rdma_cm_id *some_id(Thread &thread)
{
	return thread.ids.empty() ? nullptr : thread.ids[thread.dice.below(thread.ids.size())];
}

void destroy(Thread &thread, rdma_cm_id *id)
{
	std::erase(thread.ids, id);
	if (id->qp)
		rdma_destroy_qp(id);
	must_succeed(rdma_destroy_id(id), "rdma_destroy_id");
}

// Gives the id a QP of its own, or names one that other threads go on using and may destroy.
rdma_conn_param some_parameters(Thread &thread, rdma_cm_id *id)
{
	Dice &dice = thread.dice;
	if (!id->qp && id->verbs && dice.one_in(3)) {
		ibv_qp_init_attr attr = init_attr({.depth = 4}, nullptr);
		rdma_create_qp(id, nullptr, &attr);
	}
	return {.private_data = thread.process.arena,
		.private_data_len = static_cast<uint8_t>(dice.below(dice.one_in(4) ? 256 : 16)),
		.responder_resources = static_cast<uint8_t>(dice.mostly(4)),
		.initiator_depth = static_cast<uint8_t>(dice.mostly(4)),
		.qp_num = some_qp_number(thread)};
}

// An id has a context from a connect or an accept until the event that gives its outcome.
bool is_connecting(const rdma_cm_id *id)
{
	return id->context != nullptr;
}

int connect(Thread &thread, rdma_cm_id *id)
{
	rdma_conn_param parameters = some_parameters(thread, id);
	const int result = rdma_connect(id, &parameters);
	if (result == 0)
		id->context = id;
	return result;
}

int accept(Thread &thread, rdma_cm_id *id)
{
	rdma_conn_param parameters = some_parameters(thread, id);
	const int result = rdma_accept(id, &parameters);
	if (result == 0 && is_roce())
		id->context = id;
	return result;
}

// A request that is not accepted is dropped at once, so that its caller does not wait.
void answer(Thread &thread, rdma_cm_id *request)
{
	thread.ids.push_back(request);
	const uint32_t choice = thread.dice.below(8);
	if (choice == 0)
		rdma_reject(request, thread.process.arena, thread.dice.below(256));
	if (choice <= 1 || accept(thread, request) != 0)
		destroy(thread, request);
}

// Takes the events' ids a step further. The outcome says whether a connection came about.
Outcome take_cm_events(Thread &thread)
{
	Outcome outcome = Outcome::skipped;
	for (rdma_cm_event *event = nullptr; rdma_get_cm_event(thread.events, &event) == 0;) {
		rdma_cm_id *id = event->id;
		const rdma_cm_event_type type = event->event;
		rdma_ack_cm_event(event);
		// An out-of-turn connect can succeed while the route's event is still unread.
		if (type != RDMA_CM_EVENT_ADDR_RESOLVED && type != RDMA_CM_EVENT_ROUTE_RESOLVED)
			id->context = nullptr;
		if (type == RDMA_CM_EVENT_ADDR_RESOLVED) {
			rdma_resolve_route(id, resolve_timeout_ms);
		} else if (type == RDMA_CM_EVENT_ROUTE_RESOLVED) {
			if (connect(thread, id) != 0)
				destroy(thread, id);
		} else if (type == RDMA_CM_EVENT_CONNECT_REQUEST) {
			answer(thread, id);
		} else if (type == RDMA_CM_EVENT_ESTABLISHED) {
			outcome = Outcome::accepted;
		} else if (type != RDMA_CM_EVENT_DISCONNECTED || thread.dice.one_in(2)) {
			outcome = outcome == Outcome::skipped ? Outcome::refused : outcome;
			destroy(thread, id);
		}
	}
	return outcome;
}

Outcome await_cm_events(Thread &thread)
{
	constexpr int nap_ms = 20;
	readable(thread.events->fd, nap_ms);
	return take_cm_events(thread);
}

Outcome listen(Thread &thread)
{
	rdma_cm_id *id = new_id(thread);
	if (!id)
		return Outcome::skipped;
	const int backlog = thread.dice.one_of({0, 1, 8});
	if (rdma_bind_addr(id, some_port(thread.dice).get()) == 0 && rdma_listen(id, backlog) == 0)
		return Outcome::accepted;
	destroy(thread, id);
	return Outcome::refused;
}

Outcome resolve(Thread &thread)
{
	rdma_cm_id *id = new_id(thread);
	if (!id)
		return Outcome::skipped;
	return outcome_of(
		rdma_resolve_addr(id, nullptr, some_port(thread.dice).get(), resolve_timeout_ms));
}

// A call that is seldom right for the state that the id is in.
Outcome call_out_of_turn(Thread &thread)
{
	rdma_cm_id *id = some_id(thread);
	// librdmacm needs a device for these.
	if (!id || !id->verbs)
		return Outcome::skipped;
	// Neither iw_cm nor ib_cm copes with an answer on an id that is connecting (quirks.md).
	const bool may_answer = !is_connecting(id);
	switch (thread.dice.below(5)) {
	case 0:
		return outcome_of(connect(thread, id));
	case 1:
		return may_answer ? outcome_of(accept(thread, id)) : Outcome::skipped;
	case 2:
		return may_answer ? outcome_of(rdma_reject(id, nullptr, 0)) : Outcome::skipped;
	default:
		return outcome_of(rdma_disconnect(id));
	}
}

Outcome destroy_id(Thread &thread)
{
	rdma_cm_id *id = some_id(thread);
	if (!id)
		return Outcome::skipped;
	destroy(thread, id);
	return Outcome::accepted;
}

} // namespace

std::vector<Action> connection_actions()
{
	return {{"cm_resolve", 5, resolve},
		{"cm_connect", 14, take_cm_events},
		{"cm_out_of_turn", 2, call_out_of_turn},
		{"cm_destroy_id", 2, destroy_id},
		{"cm_listen", 4, listen, Role::listener},
		{"cm_answer", 24, await_cm_events, Role::listener},
		{"cm_listener_out_of_turn", 1, call_out_of_turn, Role::listener},
		{"cm_listener_destroy_id", 2, destroy_id, Role::listener}};
}

void release_ids(Thread &thread)
{
	while (!thread.ids.empty())
		destroy(thread, thread.ids.back());
	rdma_destroy_event_channel(thread.events);
}

} // namespace verbs::random
