/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// What all kinds of QP do: take work requests in order, complete them in order, and flush.
#pragma once

#include "adapter/completion_writer.h"
#include "adapter/work_reader.h"
#include "adapter/work_request.h"

namespace c2::emu {

struct QpParts {
	u64 context;
	u32 number; // 0 on a classic QP
	Accessor accessor;
	CompletionWriter &send_cq;
	CompletionWriter &receive_cq;
	WorkQueuePlace sq;
	// One or the other.
	std::optional<WorkQueuePlace> rq;
	ReceiveReader *srq;
};

class QueuePair : Pinned, SendPoller::Queue {
public:
	virtual ~QueuePair();

	u32 handle() const { return sq_.index(); }
	u32 number() const { return number_; }
	QpState state() const { return state_; }
	const WorkReader &send_queue() const { return sq_; }
	const WorkReader &receive_queue() const { return rq_.queue(); }

	Answer<> modify(const extended::QpModify &request);
	// For a cause in the adapter itself.
	void fail_fatally();
	// Posts the events that must come before the reply to a destroy.
	void prepare_for_destroy() { disconnect(); }

protected:
	enum class Start : u8 { started, blocked };
	using Started = Answer<Start>;

	QueuePair(Services &services, QpParts parts);

	// Checks and takes the request's attributes, other than the state.
	virtual Answer<> configure(const extended::QpModify &request) = 0;
	// Hands a request to the transport, which calls finish(tag), at once or later. A QP that is
	// blocked calls unblock() when that may have changed.
	virtual Started start(const WorkRequest &work, u64 tag) = 0;
	// Called after a batch of start()s.
	virtual void transmit() {}
	// Whether it takes requests when it is only ready to receive.
	virtual bool sends_early() const { return false; }
	virtual bool all_sent() const { return true; }
	virtual bool reads_done() const { return true; }
	// Ends all traffic, for the error or the reset state.
	virtual void disconnect() {}
	virtual void state_changed() {}
	virtual void receive_posted() {}
	virtual Answer<> close() { return std::unexpected(Status::wrong_qp_state); }
	// fail(), for a cause that neither the host nor the peer knows of yet.
	virtual void break_down(std::optional<u64> culprit, Status status)
	{
		fail(culprit, status);
	}
	virtual void forget_attributes() {}

	void set_state(QpState state);
	void set_gate(u8 gate);
	void work();
	void unblock();
	void finish(u64 tag);
	void expect_reaction();
	// Enters the error state. The culprit completes with the status, and all else as flushed.
	void fail(std::optional<u64> culprit = {}, Status status = Status::flushed);
	Event event(EventId id, Status status = Status::ok) const;
	void post_event(EventId id, Status status = Status::ok) const;

	const iwarp::Buffer *current_receive();
	void await_receive() { rq_.wait(receive_task_); }
	void complete_receive(const iwarp::Delivery &delivery, std::optional<u32> source_qp = {});

	Services &services_;
	Protection memory_;
	Protection receive_memory_;

private:
	struct Pending {
		Header header;
		u32 length;
		bool done;
	};

	Answer<> change_state(QpState next);
	bool may_send() const;
	void doorbell();
	bool poll() override;
	void doze() override;
	void fetch();
	bool begin();
	Started run_local(const WorkRequest &work, u64 tag);
	void complete_send(const Pending &request, Status status);
	void push(CompletionWriter &cq, Completion &completion, bool solicited);
	void flush();
	void give_up_shared_receive();
	void reset();

	u64 context_;
	u32 number_;
	CompletionWriter &send_cq_;
	CompletionWriter &receive_cq_;
	WorkReader sq_;
	std::optional<ReceiveReader> own_rq_;
	ReceiveReader &rq_;
	Task work_task_;
	Task receive_task_;
	Task overflow_task_;

	QpState state_ = QpState::idle;
	u8 gate_ = 0;
	// Every request that has been fetched is here; the last may still wait in `next_`.
	Fifo<Pending> pending_;
	u64 first_tag_ = 0;
	u32 finished_silently_ = 0;
	WorkRequest next_{};
	bool has_next_ = false;
	bool reads_overlap_ = false;
	Receive receive_{};
	bool has_receive_ = false;
};

} // namespace c2::emu
