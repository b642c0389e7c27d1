// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "adapter/queue_pair.h"

namespace c2::emu {
namespace {

// One QP's turn, so that others get theirs.
constexpr unsigned requests_per_turn = 256;

// The host tells the queues apart by a completion's id, so a send queue never gives a receive's.
// Linux's amso1100 driver understands only the first of a Send's four ids (adapter.md, section 7).
u8 send_completion_id(WorkId request, bool wide)
{
	const bool is_send =
		request >= WorkId::send && request <= WorkId::send_solicited_invalidate;
	return u8(request == WorkId::receive || (is_send && !wide) ? WorkId::send : request);
}

} // namespace

QueuePair::QueuePair(Services &services, QpParts parts)
	: services_(services), memory_(services.stags, parts.accessor),
	  receive_memory_(services.stags, parts.srq ? parts.srq->accessor() : parts.accessor),
	  context_(parts.context), number_(parts.number), send_cq_(parts.send_cq),
	  receive_cq_(parts.receive_cq), sq_(services, std::move(parts.sq), [this] { doorbell(); }),
	  rq_(parts.rq ? own_rq_.emplace(services, std::move(*parts.rq), parts.accessor,
					 parts.context)
		       : *parts.srq),
	  work_task_(services.loop(), [this] { work(); }),
	  receive_task_(services.loop(),
			[this] { state_ == QpState::error ? flush() : receive_posted(); }),
	  overflow_task_(services.loop(), [this] { fail_fatally(); })
{
	++send_cq_.users;
	++receive_cq_.users;
	++rq_.users;
	set_state(QpState::idle);
	sq_.sleep();
}

QueuePair::~QueuePair()
{
	give_up_shared_receive();
	services_.poller.forget(*this);
	rq_.stop_waiting(receive_task_);
	--send_cq_.users;
	--receive_cq_.users;
	--rq_.users;
}

bool QueuePair::may_send() const
{
	return state_ == QpState::ready_to_send ||
	       (state_ == QpState::ready_to_receive && sends_early());
}

void QueuePair::set_state(QpState state)
{
	state_ = state;
	set_gate(gate_);
	if (may_send() && sq_.available())
		work_task_.schedule();
}

void QueuePair::set_gate(u8 gate)
{
	gate_ = gate;
	sq_.show(state_, gate | (may_send() || state_ == QpState::error ? 0 : gate::closed));
	if (own_rq_)
		own_rq_->queue().show(state_, state_ == QpState::reset ? gate::closed : 0);
}

Answer<> QueuePair::modify(const extended::QpModify &request)
{
	return configure(request).and_then([&] {
		return request.mask & extended::QpModify::set_state ? change_state(request.state)
								    : Answer<>{};
	});
}

Answer<> QueuePair::change_state(QpState next)
{
	const auto only_from = [&](QpState from) -> Answer<> {
		if (state_ != from && state_ != next)
			return std::unexpected(Status::wrong_qp_state);
		set_state(next);
		state_changed();
		return {};
	};

	switch (next) {
	case QpState::reset:
		reset();
		return {};
	case QpState::idle:
		return only_from(sq_.wide() ? QpState::reset : QpState::error);
	case QpState::ready_to_receive:
		return only_from(QpState::idle);
	case QpState::ready_to_send:
		return only_from(QpState::ready_to_receive);
	case QpState::closing:
		return close();
	case QpState::error:
		fail();
		return {};
	default:
		return std::unexpected(Status::wrong_qp_state);
	}
}

void QueuePair::doorbell()
{
	if (sq_.wide())
		services_.poller.rang(*this);
	work();
}

bool QueuePair::poll()
{
	// A QP that is blocked goes on by itself.
	const u32 posted = has_next_ ? 0 : sq_.available();
	if (posted)
		work();
	return posted > sq_.slot_count() / 2;
}

void QueuePair::doze()
{
	if (!has_next_ && !sq_.sleep())
		work_task_.schedule();
}

// While requests are outstanding, what arrives is more likely to be part of a stream. So is the
// last of several Reads, which all come back before a guest on the same core can post more.
void QueuePair::expect_reaction()
{
	if (pending_.empty() && !reads_overlap_)
		SendPoller::expect_reaction(*this);
}

void QueuePair::work()
{
	if (state_ == QpState::error)
		return flush();
	if (!may_send())
		return;

	sq_.wake();
	bool blocked = false;
	unsigned count = 0;
	for (; count < requests_per_turn && !blocked; ++count) {
		if (!has_next_) {
			if (!sq_.available() || services_.faults.due())
				break;
			fetch();
		}
		blocked = !begin();
	}
	transmit();
	if (count) {
		services_.poller.worked(*this);
		reads_overlap_ = pending_.size() > 1 && !reads_done();
	}
	if (blocked || !may_send())
		return;
	if (SendPoller::polls(*this) ? sq_.available() > 0 : !sq_.sleep())
		work_task_.schedule();
}

void QueuePair::fetch()
{
	services_.faults.count_operation();
	if (sq_.wide())
		decode_wide(sq_.take(), next_);
	else
		decode_classic(sq_.take(), next_);
	has_next_ = true;
	pending_.push({next_.header, next_.request.buffer.length, false});

	if (next_.status != Status::ok || next_.is_local())
		return;
	const iwarp::Request &request = next_.request;
	const bool sends = request.operation == iwarp::Operation::send ||
			   request.operation == iwarp::Operation::write;
	if (memory_.locate_part(request.buffer, 0, request.buffer.length,
				sends ? iwarp::Use::local_read : iwarp::Use::local_write,
				nullptr) != iwarp::Fault::none)
		next_.status = Status::out_of_bounds;
}

// Returns whether the QP can go on to the next request.
bool QueuePair::begin()
{
	const u64 tag = first_tag_ + pending_.size() - 1;
	// A host that posts more than its queue holds gets no further.
	if (pending_.size() > sq_.slot_count())
		return false;
	if (next_.status == Status::ok) {
		if (next_.header.flags & work_flag::read_fence && !reads_done())
			return false;
		const Started started =
			next_.is_local() ? run_local(next_, tag) : start(next_, tag);
		if (started) {
			has_next_ = *started == Start::blocked;
			return !has_next_;
		}
		next_.status = started.error();
	}
	// The requests before a bad one finish first.
	if (tag == first_tag_)
		break_down(tag, next_.status);
	return false;
}

QueuePair::Started QueuePair::run_local(const WorkRequest &work, u64 tag)
{
	// Memory is read as it leaves, and an earlier request may still need the key.
	if (work.id() != WorkId::fast_register && !all_sent())
		return Start::blocked;

	const iwarp::Request &request = work.request;
	StagTable &stags = services_.stags;
	Status status = Status::ok;
	if (work.id() == WorkId::fast_register)
		status = stags.fast_register(memory_.accessor(), request.stag, request.address,
					     work.fast);
	else if (work.id() == WorkId::bind)
		status = stags.bind(memory_.accessor(), request.stag, request.address, work.bind);
	else if (memory_.invalidate(request.stag, false) != iwarp::Fault::none)
		status = Status::bad_stag;
	if (status != Status::ok)
		return std::unexpected(status);
	finish(tag);
	return Start::started;
}

void QueuePair::unblock()
{
	if (has_next_)
		work_task_.schedule();
}

void QueuePair::finish(u64 tag)
{
	pending_[tag - first_tag_].done = true;
	for (; !pending_.empty() && pending_.front().done; pending_.pop(), ++first_tag_)
		complete_send(pending_.front(), Status::ok);
}

void QueuePair::complete_send(const Pending &request, Status status)
{
	if (status == Status::ok && !(request.header.flags & work_flag::signalled)) {
		++finished_silently_;
		return;
	}
	Completion completion = {
		.header = {.extra_retired = std::exchange(finished_silently_, 0),
			   .id = send_completion_id(WorkId(request.header.id), sq_.wide()),
			   .status = status,
			   .context = request.header.context},
		.length = sq_.wide() && status == Status::ok ? request.length : 0};
	push(send_cq_, completion, false);
}

const iwarp::Buffer *QueuePair::current_receive()
{
	if (!has_receive_)
		has_receive_ = rq_.take(receive_);
	return has_receive_ ? &receive_.buffer : nullptr;
}

void QueuePair::complete_receive(const iwarp::Delivery &delivery, std::optional<u32> source_qp)
{
	has_receive_ = false;
	Completion completion = {.header = {.id = u8(WorkId::receive),
					    .status = delivery.status,
					    .context = receive_.context},
				 .length = delivery.length,
				 .stag = delivery.invalidated.value_or(0)};
	if (sq_.wide()) {
		completion.flags = (delivery.immediate ? completion_flag::immediate : 0) |
				   (delivery.invalidated ? completion_flag::invalidated : 0) |
				   (delivery.written ? completion_flag::written : 0) |
				   (source_qp ? completion_flag::route_header : 0);
		completion.immediate = delivery.immediate.value_or(0);
		completion.source_qp = source_qp.value_or(0);
	}
	push(receive_cq_, completion, delivery.solicited);
}

void QueuePair::push(CompletionWriter &cq, Completion &completion, bool solicited)
{
	completion.qp_context = context_;
	completion.qp_state = state_;
	completion.qp = handle();
	if (sq_.wide())
		completion.timestamp = adapter_clock();
	// Later, since the transport may be in the middle of something.
	if (!cq.push(completion, solicited))
		overflow_task_.schedule();
}

void QueuePair::fail_fatally()
{
	if (state_ == QpState::error || state_ == QpState::reset)
		return;
	post_event(services_.extended ? EventId::qp_fatal : EventId::send_cq_overflow);
	break_down({}, Status::flushed);
}

void QueuePair::fail(std::optional<u64> culprit, Status status)
{
	if (state_ == QpState::error)
		return;
	disconnect();
	set_state(QpState::error);
	has_next_ = false;
	for (; !pending_.empty(); pending_.pop(), ++first_tag_)
		complete_send(pending_.front(), first_tag_ == culprit ? status : Status::flushed);
	if (has_receive_)
		complete_receive({.status = Status::flushed});
	flush();
	if (!own_rq_)
		post_event(EventId::last_wqe);
}

void QueuePair::flush()
{
	for (u32 count = sq_.available(); count; --count)
		complete_send({snapshot<Header>(sq_.take().data())}, Status::flushed);
	if (!sq_.sleep())
		work_task_.schedule();
	if (!own_rq_)
		return;
	for (u32 count = rq_.queue().available(); count && current_receive(); --count)
		complete_receive({.status = Status::flushed});
	await_receive();
}

// The host frees the receive's tag when it strikes the completion out.
void QueuePair::give_up_shared_receive()
{
	if (has_receive_ && !own_rq_)
		complete_receive({.status = Status::flushed});
}

void QueuePair::reset()
{
	disconnect();
	forget_attributes();
	give_up_shared_receive();
	rq_.stop_waiting(receive_task_);
	first_tag_ += pending_.size();
	pending_.clear();
	has_next_ = has_receive_ = false;
	finished_silently_ = 0;
	gate_ = 0;
	set_state(QpState::reset);
	sq_.clear();
	sq_.sleep();
	if (own_rq_) {
		own_rq_->queue().clear();
		own_rq_->queue().wake();
	}
}

Event QueuePair::event(EventId id, Status status) const
{
	Event event = services_.event(id, ObjectType::qp, handle(), context_);
	event.header.status = status;
	event.qp_state = state_;
	return event;
}

void QueuePair::post_event(EventId id, Status status) const
{
	services_.mailbox.post_event(bytes_of(event(id, status)));
}

} // namespace c2::emu
