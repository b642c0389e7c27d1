// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "connection.h"

#include "qp.h"

namespace c2::driver {
namespace {

std::span<const u8> private_data_of(const c2_cm_offer &offer)
{
	return {static_cast<const u8 *>(offer.private_data), offer.private_data_length};
}

// Finds the offer's QP, and lets `use` connect it.
template <typename Use>
Result<> with_connection(Adapter &adapter, const c2_cm_offer &offer, Use &&use)
{
	const u32 max_depth = adapter.properties().max_read_depth;
	if (offer.ord > max_depth || offer.ird > max_depth ||
	    offer.private_data_length >
		    (adapter.extended() ? max_private_data : classic_max_private_data))
		return fail(C2_EINVAL);

	const Mutex::Guard control(adapter.control);
	adapter.events.catch_up(control);
	Qp *qp = adapter.qps.find(control, offer.qp);
	if (!qp)
		return fail(C2_EINVAL);
	return use(*TRY(qp->new_connection(control)), qp->handle());
}

} // namespace

Result<> Connection::connect(u32 qp, c2_cm_id *id, c2_cm_place place, const c2_cm_offer &offer)
{
	// rdma_cm picks its ports with no regard to TCP's, and then any other will do.
	Result<Port> port = reserve_port(adapter_, place);
	if (!port && port.error() == C2_EADDRINUSE &&
	    c2_port_is_ephemeral(adapter_.host(), place.local.port)) {
		place.local.port = 0;
		port = reserve_port(adapter_, place);
	}
	Port reserved = TRY(port);

	if (adapter_.extended())
		TRY(adapter_.verbs.call(extended::Connect{
			.qp = qp,
			.local = wire_endpoint(place.local),
			.remote = wire_endpoint(place.remote),
			.ord = u8(offer.ord),
			.ird = u8(offer.ird),
			.traffic_class = place.traffic_class,
			.private_data = wire_private_data(private_data_of(offer))}));
	else
		TRY(connect_classic(qp, place, offer));
	phase_ = Phase::calling;
	id_ = hold(id);
	port_ = std::move(reserved);
	return {};
}

// The card chooses the local address and port itself.
Result<> Connection::connect_classic(u32 qp, const c2_cm_place &place, const c2_cm_offer &offer)
{
	const Endpoint remote = wire_endpoint(place.remote);
	if (!remote.address.is_ipv4())
		return fail(C2_EAFNOSUPPORT);
	TRY(set_classic_depths(qp, offer));
	return adapter_.verbs.post(
		request::Connect{.qp = qp,
				 .remote_address = remote.address.ipv4(),
				 .remote_port = remote.port,
				 .private_data_length = offer.private_data_length},
		private_data_of(offer));
}

Result<> Connection::set_classic_depths(u32 qp, const c2_cm_offer &offer)
{
	TRY(adapter_.verbs.call(request::QpModify{.qp = qp, .ord = offer.ord, .ird = offer.ird}));
	ord_ = u8(offer.ord);
	ird_ = u8(offer.ird);
	return {};
}

// The reply is the only notice. A close event cannot overtake it, as that needs the control mutex.
Result<> Connection::accept(u32 qp, c2_cm_id *id, u32 request, const c2_cm_offer &offer)
{
	if (adapter_.extended()) {
		const auto reply = TRY(adapter_.verbs.call(extended::Accept{
			.qp = qp,
			.request = request,
			.ord = u8(offer.ord),
			.ird = u8(offer.ird),
			.private_data = wire_private_data(private_data_of(offer))}));
		ord_ = reply.ord;
		ird_ = reply.ird;
	} else {
		TRY(set_classic_depths(qp, offer));
		TRY(adapter_.verbs.call(
			request::Accept{.qp = qp,
					.request = request,
					.private_data_length = offer.private_data_length},
			private_data_of(offer)));
	}
	phase_ = Phase::established;
	id_ = hold(id);
	const c2_cm_event event = {
		.kind = c2_cm_event::C2_CM_ESTABLISHED, .ord = ord_, .ird = ird_};
	c2_cm_notify(id, &event);
	return {};
}

Result<> Connection::answered(const Mutex::Guard &, const Message &result)
{
	if (phase_ != Phase::calling)
		return {};
	const Status status = result.as<Header>().status;
	c2_cm_event event = read_cm_event(result);
	event.kind = c2_cm_event::C2_CM_REPLY;
	event.status = status == Status::ok ? 0 : -int(errno_of(status));
	if (adapter_.extended()) {
		ord_ = event.ord;
		ird_ = event.ird;
	}

	// Linux may lack the memory to copy private data. An event without any cannot fail.
	const int error = c2_cm_notify(id_.get(), &event);
	if (error) {
		const c2_cm_event failure = {.kind = c2_cm_event::C2_CM_REPLY,
					     .status = event.status ? event.status : error};
		c2_cm_notify(id_.get(), &failure);
	}
	if (event.status || error)
		detach();
	else
		phase_ = Phase::established;
	return result_of(event.status ? 0 : error);
}

void Connection::end(const Mutex::Guard &)
{
	if (phase_ == Phase::none)
		return;
	// So that the port is free by the time that anyone hears of the end.
	port_.reset();
	const c2_cm_event event =
		phase_ == Phase::calling
			? c2_cm_event{.kind = c2_cm_event::C2_CM_REPLY, .status = -C2_ECONNABORTED}
			: c2_cm_event{.kind = c2_cm_event::C2_CM_CLOSE};
	c2_cm_notify(id_.get(), &event);
	detach();
}

void Connection::detach()
{
	phase_ = Phase::none;
	port_.reset();
	id_.reset();
}

} // namespace c2::driver

using namespace c2::driver;

int c2_cm_connect(c2_adapter *adapter, c2_cm_id *id, const c2_cm_place *place,
		  const c2_cm_offer *offer)
{
	return code_of(with_connection(Adapter::of(adapter), *offer,
				       [&](Connection &connection, c2::u32 qp) {
					       return connection.connect(qp, id, *place, *offer);
				       }));
}

int c2_cm_accept(c2_adapter *adapter, c2_cm_id *id, uint32_t request, const c2_cm_offer *offer)
{
	const Result<> accepted = with_connection(
		Adapter::of(adapter), *offer, [&](Connection &connection, c2::u32 qp) {
			return connection.accept(qp, id, request, *offer);
		});
	// Linux forgets the request now, so nobody else would answer it.
	if (!accepted && accepted.error() != C2_ECONNRESET)
		(void)reject(Adapter::of(adapter), request);
	return code_of(accepted);
}
