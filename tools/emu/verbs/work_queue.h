/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The adapter's side of the work queues.
#pragma once

#include "verbs/events.h"
#include "verbs/queue_format.h"
#include "verbs/queue_table.h"
#include "verbs/stag_table.h"

namespace c2::emu {

struct WorkQueuePlace {
	QueueMemory memory; // the index block, and then the slots
	const QueueFormat *format;
	u32 slot_count;
	u32 slot_size;
	u32 doorbell_page;

	static u64 size(u32 slot_count, u32 slot_size)
	{
		return sizeof(IndexBlock) + u64{slot_count} * slot_size;
	}
};

class WorkQueue : Pinned {
public:
	WorkQueue(QueueTable &indices, WorkQueuePlace place, std::function<void()> on_doorbell);

	const QueueFormat &format() const { return format_; }
	u32 index() const { return index_.value(); }
	const u8 *index_block() const { return memory_.get(); }
	u32 slot_count() const { return ring_.count(); }
	u32 slot_size() const { return ring_.slot_size(); }
	u32 doorbell_page() const { return doorbell_page_; }

	u32 available() const;
	// The slot stays the host's memory: copy from it before checking.
	ByteView take();
	// For a QP that returns to the reset state.
	void clear();
	// Moves the posted requests to a ring with slots of the same size. Fails if they do not
	// fit.
	bool move_to(WorkQueuePlace place);

	// Asks for a doorbell at the next post. Fails if work came meanwhile.
	bool request_doorbell();
	void suppress_doorbell();
	// Tells the host what it may post, in the index block (extension.md, Queues).
	void publish_state(QpState state, u8 restrictions);

private:
	IndexBlock &shared() const { return *reinterpret_cast<IndexBlock *>(memory_.get()); }

	QueueTable::Index index_;
	QueueMemory memory_;
	Ring ring_;
	const QueueFormat &format_;
	u32 doorbell_page_;
	u32 consumer_ = 0;
};

class CompletionQueue;

// A QP's own receive queue, or a shared one.
class ReceiveQueue : Pinned {
public:
	struct Xrc {
		u32 number;
		u32 domain;
		CompletionQueue &cq;
	};

	ReceiveQueue(QueueTable &indices, EventSink &events, WorkQueuePlace place,
		     const Accessor &accessor, u64 context);

	u32 handle() const { return queue_.index(); }
	WorkQueue &queue() { return queue_; }
	// The buffers of a shared queue belong to its PD, not to the QP's.
	const Accessor &accessor() const { return accessor_; }

	bool take(Receive &receive);
	// The receive has not been used, and is the next to be taken.
	void put_back(const Receive &receive) { unused_.push_back(receive); }
	// Schedules the task when a receive has been posted.
	void wait(Task &task);
	void stop_waiting(Task &task) { std::erase(waiting_, &task); }

	u32 limit() const { return limit_; }
	void set_limit(u32 limit) { limit_ = limit; }

	// The number of QPs that take from it.
	u32 users = 0;
	std::optional<Xrc> xrc;

private:
	void posted();

	EventSink &events_;
	WorkQueue queue_;
	Accessor accessor_;
	u64 context_;
	u32 limit_ = 0;
	std::vector<Receive> unused_;
	std::vector<Task *> waiting_;
};

} // namespace c2::emu
