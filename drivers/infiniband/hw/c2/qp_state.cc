// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A QP's state. It changes in one of two ways:
//
//  - managed: the connection manager takes the QP from INIT to RTS, and verbs only ends that;
//  - direct: verbs takes it through each state, as on RoCE. So it is for a datagram QP, and for
//    a connected one from the moment that it is given a peer.
#include "ah.h"
#include "qp.h"

namespace c2::driver {
namespace {

using Modify = extended::QpModify;

constexpr u32 managed_mask =
	C2_QP_STATE | C2_QP_CUR_STATE | C2_QP_ACCESS_FLAGS | C2_QP_PKEY_INDEX | C2_QP_PORT;
constexpr u32 retries_mask = C2_QP_TIMEOUT | C2_QP_RETRY_CNT | C2_QP_RNR_RETRY;
constexpr u32 known_mask = managed_mask | retries_mask | C2_QP_QKEY | C2_QP_AV | C2_QP_PATH_MTU |
			   C2_QP_RQ_PSN | C2_QP_MAX_QP_RD_ATOMIC | C2_QP_MIN_RNR_TIMER |
			   C2_QP_SQ_PSN | C2_QP_MAX_DEST_RD_ATOMIC | C2_QP_DEST_QPN;

bool in_range(const c2_qp_attr &attr, u32 mask, u32 max_read_depth)
{
	constexpr u32 largest_mtu = 5; // 4096 bytes
	const auto within = [&](u32 bit, u32 value, u32 low, u32 high) {
		return !(mask & bit) || (value >= low && value <= high);
	};
	return within(C2_QP_STATE, attr.state, C2_QPS_RESET, C2_QPS_ERR) &&
	       within(C2_QP_PKEY_INDEX, attr.pkey_index, 0, 0) &&
	       within(C2_QP_PATH_MTU, attr.path_mtu, 1, largest_mtu) &&
	       within(C2_QP_DEST_QPN, attr.dest_qp, 0, multicast_qp) &&
	       within(C2_QP_MAX_QP_RD_ATOMIC, attr.ord, 0, max_read_depth) &&
	       within(C2_QP_MAX_DEST_RD_ATOMIC, attr.ird, 0, max_read_depth) &&
	       within(C2_QP_MIN_RNR_TIMER, attr.rnr_timer, 0, 31) &&
	       within(C2_QP_TIMEOUT, attr.timeout, 0, 31) &&
	       within(C2_QP_RETRY_CNT, attr.retry_count, 0, 7) &&
	       within(C2_QP_RNR_RETRY, attr.rnr_retry, 0, 7);
}

u32 qp_flags_for(u32 access)
{
	return (access & C2_ACCESS_REMOTE_WRITE ? qp_flag::write : 0) |
	       (access & C2_ACCESS_REMOTE_READ ? qp_flag::answer_reads : 0) |
	       (access & C2_ACCESS_REMOTE_ATOMIC ? qp_flag::atomic : 0);
}

c2_qp_state verbs_state(QpState state)
{
	switch (state) {
	case QpState::reset:
		return C2_QPS_RESET;
	case QpState::idle:
		return C2_QPS_INIT;
	case QpState::connecting:
	case QpState::ready_to_receive:
		return C2_QPS_RTR;
	case QpState::ready_to_send:
		return C2_QPS_RTS;
	default:
		return C2_QPS_ERR;
	}
}

} // namespace

// A process can overwrite the state that its QP shows. That misleads only itself, since the adapter
// checks each change again.
c2_qp_state Qp::state() const
{
	if (failed_ || doomed_)
		return C2_QPS_ERR;
	if (pages_)
		return verbs_state(QpState{adapter_.device.ram(pages_->offset)
						   .words<IndexBlock>()
						   .qp_state.observe()});
	if (connection_.phase() == Connection::Phase::none)
		return C2_QPS_INIT;
	return connection_.phase() == Connection::Phase::calling ? C2_QPS_RTR : C2_QPS_RTS;
}

c2_qp_attr Qp::query()
{
	const Mutex::Guard control(adapter_.control);
	c2_qp_attr attr = attributes_;
	attr.state = attr.cur_state = state();
	if (connection_.phase() == Connection::Phase::established) {
		attr.ord = connection_.ord();
		attr.ird = connection_.ird();
	}
	return attr;
}

Result<> Qp::modify(const c2_qp_attr &attr, u32 mask)
{
	if (mask & ~(adapter_.extended() ? known_mask : managed_mask))
		return fail(C2_EOPNOTSUPP);
	if (!in_range(attr, mask, adapter_.properties().max_read_depth))
		return fail(C2_EINVAL);

	const Mutex::Guard control(adapter_.control);
	if (retired_)
		return {};
	const c2_qp_state from = state();
	const c2_qp_state to = mask & C2_QP_STATE ? c2_qp_state(attr.state) : from;
	if (mask & C2_QP_CUR_STATE && attr.cur_state != from)
		return fail(C2_EINVAL);
	if (!mask)
		return {};
	if (to == C2_QPS_ERR)
		return stop(control);
	if (to == C2_QPS_RESET)
		return reset(control);

	if (type_ == QpType::datagram || paired_ || mask & C2_QP_AV)
		TRY(modify_direct(attr, from, to, mask));
	else
		TRY(modify_managed(control, from, to, mask));
	remember(attr, mask);
	return {};
}

Result<> Qp::modify_managed(const Mutex::Guard &control, c2_qp_state from, c2_qp_state to, u32 mask)
{
	if (mask & ~managed_mask)
		return fail(C2_EINVAL);
	if (to == C2_QPS_SQD) {
		// An orderly close, whose end the adapter reports.
		if (connection_.phase() == Connection::Phase::established &&
		    request_state(QpState::closing))
			return {};
		return stop(control);
	}
	if (from == C2_QPS_RESET && to == C2_QPS_INIT)
		return request_state(QpState::idle);
	// rdma_cm asks for RTR before it connects or accepts, which means nothing to iWARP.
	if (from == to || (from == C2_QPS_INIT && to == C2_QPS_RTR))
		return {};
	return fail(C2_EINVAL);
}

Result<> Qp::modify_direct(const c2_qp_attr &attr, c2_qp_state from, c2_qp_state to, u32 mask)
{
	const bool datagram = type_ == QpType::datagram;
	if (!c2_transition_is_legal(from, to, datagram, mask) ||
	    connection_.phase() != Connection::Phase::none)
		return fail(C2_EINVAL);
	if (to > C2_QPS_RTS)
		return fail(C2_EOPNOTSUPP);

	const auto when = [&](u32 verbs_bits, u32 bit) { return mask & verbs_bits ? bit : 0; };
	const Modify request = {
		.qp = handle(),
		.mask = (from != to ? Modify::set_state : 0) | when(C2_QP_QKEY, Modify::set_qkey) |
			when(C2_QP_AV, Modify::set_peer) |
			when(C2_QP_AV | C2_QP_ACCESS_FLAGS, Modify::set_flags) |
			when(C2_QP_MAX_QP_RD_ATOMIC, Modify::set_ord) |
			when(C2_QP_MAX_DEST_RD_ATOMIC, Modify::set_ird) |
			when(C2_QP_MIN_RNR_TIMER, Modify::set_rnr_timer) |
			when(retries_mask, Modify::set_retries),
		.state = to == C2_QPS_INIT  ? QpState::idle
			 : to == C2_QPS_RTR ? QpState::ready_to_receive
					    : QpState::ready_to_send,
		.flags = qp_flags_for(mask & C2_QP_ACCESS_FLAGS ? attr.access : attributes_.access),
		.qkey = attr.qkey,
		.peer_qp = attr.dest_qp,
		.path = wire_path(attr.path),
		.ord = attr.ord,
		.ird = attr.ird,
		.rnr_timer = attr.rnr_timer,
		.timeout = attr.timeout,
		.retry_count = attr.retry_count,
		.rnr_retry = attr.rnr_retry};
	TRY(adapter_.verbs.call(request));
	paired_ = !datagram;
	return {};
}

Result<> Qp::request_state(QpState state)
{
	if (adapter_.extended())
		TRY(adapter_.verbs.call_with_retry(
			Modify{.qp = handle(), .mask = Modify::set_state, .state = state}));
	else
		TRY(adapter_.verbs.call_with_retry(
			request::QpModify{.qp = handle(), .next_state = u32(state)}));
	return {};
}

// To the error state. The adapter does not report a close that the host asked for in this way.
Result<> Qp::stop(const Mutex::Guard &control)
{
	// Users wait for ever for the flush, and the connection manager for the end.
	if (!failed_ && !request_state(QpState::error))
		adapter_.device.give_up("it does not stop a QP");
	if (adapter_.device.dead())
		abandon(control);
	else
		connection_closed(control);
	return {};
}

// For a classic QP, whose queues the driver posts to.
bool Qp::is_unused()
{
	return state() == C2_QPS_INIT && !send_end_.has_posted() && !receive_end_.has_posted();
}

Result<> Qp::reset(const Mutex::Guard &control)
{
	// Whether the card can reuse a QP is not known.
	if (!adapter_.extended())
		return is_unused() ? Result<>{} : fail(C2_EOPNOTSUPP);

	TRY(request_state(QpState::reset));
	connection_.end(control);
	attributes_ = {};
	paired_ = false;
	send_cq_.forget(send_orphans_, [&] {
		const SpinLock::Guard guard(send_end_.lock);
		queues_.send.clear();
	});
	receive_cq_.forget(receive_orphans_, [&] {
		const SpinLock::Guard guard(receive_end_.lock);
		queues_.receive.clear();
	});
	return {};
}

// Sequence numbers and the path MTU mean nothing over TCP, but programs read them back.
void Qp::remember(const c2_qp_attr &attr, u32 mask)
{
	const auto keep = [&](u32 bit, auto field) {
		if (mask & bit)
			attributes_.*field = attr.*field;
	};
	keep(C2_QP_ACCESS_FLAGS, &c2_qp_attr::access);
	keep(C2_QP_QKEY, &c2_qp_attr::qkey);
	keep(C2_QP_AV, &c2_qp_attr::path);
	keep(C2_QP_AV, &c2_qp_attr::source_gid_index);
	keep(C2_QP_PATH_MTU, &c2_qp_attr::path_mtu);
	keep(C2_QP_TIMEOUT, &c2_qp_attr::timeout);
	keep(C2_QP_RETRY_CNT, &c2_qp_attr::retry_count);
	keep(C2_QP_RNR_RETRY, &c2_qp_attr::rnr_retry);
	keep(C2_QP_RQ_PSN, &c2_qp_attr::rq_psn);
	keep(C2_QP_SQ_PSN, &c2_qp_attr::sq_psn);
	keep(C2_QP_MAX_QP_RD_ATOMIC, &c2_qp_attr::ord);
	keep(C2_QP_MAX_DEST_RD_ATOMIC, &c2_qp_attr::ird);
	keep(C2_QP_MIN_RNR_TIMER, &c2_qp_attr::rnr_timer);
	keep(C2_QP_DEST_QPN, &c2_qp_attr::dest_qp);
}

Result<Connection *> Qp::new_connection(const Mutex::Guard &)
{
	if (type_ != QpType::connected || paired_ || state() != C2_QPS_INIT ||
	    connection_.phase() != Connection::Phase::none)
		return fail(C2_EINVAL);
	return &connection_;
}

// What the card does with requests posted after this is not known, so it is not given any.
void Qp::connection_closed(const Mutex::Guard &control)
{
	if (!adapter_.extended()) {
		failed_ = true;
		orphan_queues();
	}
	connection_.end(control);
}

void Qp::abandon(const Mutex::Guard &control)
{
	const bool was_failed = state() == C2_QPS_ERR;
	failed_ = true;
	connection_.end(control);
	if (!bypassed_) {
		orphan_queues();
		send_cq_.flush(send_orphans_);
		if (!srq_)
			receive_cq_.flush(receive_orphans_);
	}
	if (was_failed)
		return;
	c2_notify(adapter_.host(), C2_EVENT_QP_FATAL, owner());
	if (srq_)
		c2_notify(adapter_.host(), C2_EVENT_QP_LAST_WQE, owner());
}

void Qp::handle_event(const Mutex::Guard &control, const Message &message)
{
	const Header &header = message.as<Header>();
	// Whoever hears of an error must find the QP in the error state.
	const auto notify = [&](c2_event event) {
		doomed_ = !adapter_.extended();
		c2_notify(adapter_.host(), event, owner());
	};

	switch (EventId{header.id}) {
	case EventId::connect_result:
	case EventId::wide_connect_result:
		if (!connection_.answered(control, message))
			(void)stop(control);
		return;
	case EventId::bad_close:
		// An extended adapter has given the cause in an event or a completion already.
		if (!adapter_.extended())
			notify(C2_EVENT_QP_FATAL);
		[[fallthrough]];
	case EventId::closed:
	case EventId::tcp_reset:
	case EventId::connection_lost:
		if (connection_.phase() != Connection::Phase::none)
			connection_closed(control);
		return;
	case EventId::terminate_received:
		return notify(header.status == Status::remote_access_error
				      ? C2_EVENT_QP_ACCESS_ERROR
				      : C2_EVENT_QP_REQUEST_ERROR);
	case EventId::unexpected_opcode:
		return notify(C2_EVENT_QP_REQUEST_ERROR);
	case EventId::access_denied:
		return notify(C2_EVENT_QP_ACCESS_ERROR);
	case EventId::last_wqe:
		return notify(C2_EVENT_QP_LAST_WQE);
	default:
		// The card declares many more. Each means that the QP is lost; only an established
		// connection is sure to get a close event too.
		notify(C2_EVENT_QP_FATAL);
		if (connection_.phase() == Connection::Phase::calling)
			connection_closed(control);
	}
}

} // namespace c2::driver

using namespace c2::driver;

int c2_qp_modify(c2_qp *qp, const c2_qp_attr *attr, uint32_t mask)
{
	return code_of(Qp::of(qp).modify(*attr, mask));
}

void c2_qp_query(c2_qp *qp, c2_qp_attr *attr)
{
	*attr = Qp::of(qp).query();
}
