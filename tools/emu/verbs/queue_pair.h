/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// A QP takes work requests in order, hands them to its transport, completes them in order, and
// flushes them after an error.
#pragma once

#include <ranges>

#include "base/fifo.h"
#include "verbs/completion_queue.h"
#include "verbs/qp_attributes.h"
#include "verbs/send_poller.h"
#include "verbs/transport.h"
#include "verbs/work_queue.h"

namespace c2::emu {

class QueuePair final : Pinned, SendPoller::Queue {
public:
	struct Options {
		QpType type;
		u64 context;
		u32 number; // 0 on a classic QP, whose number the host keeps to itself
		u32 pd;	    // or the domain of an XRC target
		u32 flags;  // of qp_flag
		// Null on an XRC target, whose own queues have no room for any work.
		CompletionQueue *send_cq;
		CompletionQueue *receive_cq;
		WorkQueuePlace sq;
		// A QP has either a receive queue of its own or a shared one.
		std::optional<WorkQueuePlace> rq;
		ReceiveQueue *srq;
	};

	// No two QPs ever have the same `serial`.
	QueuePair(EventLoop &loop, QueueTable &indices, StagTable &stags, SendPoller &poller,
		  EventSink &events, FaultTrigger &faults, Diagnostics &diagnostics,
		  Options options, u64 serial);
	~QueuePair();

	u32 handle() const { return sq_.index(); }
	u32 number() const { return number_; }
	QpType type() const { return type_; }
	QpState state() const { return state_; }
	// Whether it takes what its peer sends.
	bool is_ready() const
	{
		return state_ == QpState::ready_to_receive || state_ == QpState::ready_to_send ||
		       is_sending_stopped();
	}
	const QpAttributes &attributes() const { return attributes_; }
	const WorkQueue &send_queue() const { return sq_; }
	const WorkQueue &receive_queue() const { return rq_.queue(); }
	u32 outstanding_sends() const { return u32(pending_.size()) + sq_.available(); }
	u32 outstanding_receives() const { return has_receive_ + rq_.queue().available(); }
	QpDiagnosis &diagnosis() { return diagnosis_; }
	const QpDiagnosis &diagnosis() const { return diagnosis_; }
	EventSource event_source() const { return {ObjectType::qp, handle(), context_, state_}; }

	// For the host's commands.

	// Checks and takes the request's attributes, other than the state.
	Result<> set_attributes(const roce::QpModify &request);
	Result<> change_state(QpState next);
	// The QP must be idle. It keeps the transport until it is reset or gets another.
	template <typename T, typename... Arguments>
	T &attach(Arguments &&...arguments)
	{
		auto transport = std::make_unique<T>(*this, std::forward<Arguments>(arguments)...);
		T &attached = *transport;
		transport_ = std::move(transport);
		return attached;
	}
	Transport *transport() const { return transport_.get(); }
	// Ends the QP's traffic. This may post events, so a destroy calls it before it replies.
	void disconnect();
	// Fails the QP for the fault of that name, and tells the host with an event.
	void inject_failure(std::string_view fault);
	// A region has ended. Reports a hazard if an outstanding request has a buffer in it.
	void check_unused(u32 stag);
	// An XRC SRQ is about to be destroyed.
	void forget_srq(const ReceiveQueue &srq);

	// For the transport.

	QpMemory &memory() { return memory_; }
	// The buffers of a shared receive queue belong to its PD, not to the QP's.
	QpMemory &receive_memory() { return receive_memory_; }
	// For the steps that a connection takes by itself. It checks nothing and flushes nothing.
	void set_state(QpState state);
	void set_read_depths(u32 ord, u32 ird);
	// Tells the host that the peer has neither immediate data nor atomics.
	void restrict_to_basic_operations();

	// An XRC target serves each request with the receives and the PD of the SRQ that it names.
	// Returns false if that SRQ is not in the QP's domain.
	bool enter_srq(ReceiveQueue &srq);

	// Requests may complete in any order; the host sees them complete in the order of posting.
	void complete_request(u64 tag);
	// Offers the blocked request to the transport again, from the event loop.
	void unblock();
	// The receive that is being filled, or else the next. Null if the host has posted none.
	const Buffer *current_receive();
	// Has Transport::receive_posted() called when the host posts a receive.
	void await_receive() { rq_.wait(receive_task_); }
	// Returns false if the CQ has overflowed, and the host will not see the completion.
	bool complete_receive(const ReceiveResult &result);
	// The current receive has had no message after all, so other QPs of its SRQ may take it.
	void return_receive();
	// A message has come that the host may reply to, and the reply should not wait for a poll.
	void expect_reply();

	// Enters the error state. The failed request completes with the status, and all others as
	// flushed.
	void fail(std::optional<u64> failed_request = {}, Status status = Status::flushed);
	// The same for a UC or UD QP, where a failed request stops only the send queue.
	void fail_unreliable(std::optional<u64> failed_request, Status status);
	void post_event(AsyncEvent event, Status status = Status::ok);

private:
	struct Pending : RequestSummary {
		bool done;
	};

	struct KeyInUse {
		u64 tag;
		u32 stag;
	};

	Result<> step(QpState from, QpState to);
	Result<> enter_ready_to_send();
	Result<> drain();
	void check_drained();
	Result<> close();
	void reset();
	void publish_state(QpState state);
	bool may_send() const;
	bool is_sending_stopped() const
	{
		return state_ == QpState::draining || state_ == QpState::drained ||
		       state_ == QpState::send_error;
	}
	bool belongs_to_kernel() const { return memory_.accessor().stag_zero; }
	void handle_fatal();
	void handle_local_error(std::optional<u64> failed_request, Status status);

	void doorbell();
	bool poll() override;
	void suppress_doorbells() override { sq_.suppress_doorbell(); }
	void request_doorbells() override;
	void process_send_queue();
	void fetch_posted();
	void fetch_next();
	void note_keys();
	void watch_for_wait();
	void check_wait();
	bool start_next();
	Result<Transport::Start> run_local(const WorkRequest &request, u64 tag);
	void receive_posted();

	void complete_send(const Pending &request, Status status);
	bool push(CompletionQueue &cq, Completion &completion, bool solicited);
	bool take_xrc_receive();
	bool push_xrc_receive(Completion &completion, bool solicited);
	auto cqs() const
	{
		return std::array{send_cq_, receive_cq_} | std::views::filter(std::identity());
	}
	void release_completions();
	void complete_pending(std::optional<u64> failed_request, Status status);
	void flush_sends();
	void flush_receives();
	void flush_shared_receive();

	StagTable &stags_;
	SendPoller &poller_;
	EventSink &events_;
	FaultTrigger &faults_;

	QpType type_;
	u64 context_;
	u32 number_;
	u32 pd_;
	QpDiagnosis diagnosis_;
	QpMemory memory_;
	QpMemory receive_memory_;
	CompletionQueue *send_cq_;
	CompletionQueue *receive_cq_;
	WorkQueue sq_;
	std::optional<ReceiveQueue> own_rq_;
	ReceiveQueue &rq_;
	Task send_task_;
	Task receive_task_;
	Task overflow_task_;
	Hesitation hesitation_;
	Timer wait_timer_;
	u64 watched_tag_ = 0; // of the oldest request when the timer started

	QpState state_ = QpState::idle;
	QpAttributes attributes_;
	bool basic_operations_only_ = false;
	// Never null while the QP is connecting or ready.
	std::unique_ptr<Transport> transport_;

	// Every request that has been fetched and has not completed. The last may not have started,
	// and then waits in `next_`.
	Fifo<Pending> pending_;
	u64 first_tag_ = 0;
	u32 unsignalled_ = 0; // requests that have succeeded since the last completion
	WorkRequest next_{};
	bool has_next_ = false;
	Reason next_cause_;	     // of a bad status in `next_`
	Fifo<KeyInUse> keys_;	     // of the pending requests, with --check
	bool reads_overlap_ = false; // several requests, Reads among them, were last in flight
	Receive receive_{};
	bool has_receive_ = false;
	// On an XRC target: the SRQ that the last request named, and the one that gave `receive_`.
	ReceiveQueue *named_srq_ = nullptr;
	ReceiveQueue *xrc_source_ = nullptr;
};

} // namespace c2::emu
