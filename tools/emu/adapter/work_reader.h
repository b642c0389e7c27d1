/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The adapter's side of the work queues.
#pragma once

#include "adapter/services.h"

namespace c2::emu {

struct WorkQueuePlace {
	AdapterRam::Block block;
	u32 slot_count;
	u32 slot_size;
	u32 doorbell_page;

	static u64 size(u32 slot_count, u32 slot_size)
	{
		return sizeof(IndexBlock) + u64{slot_count} * slot_size;
	}
};

class WorkReader : Pinned {
public:
	WorkReader(Services &services, WorkQueuePlace place, std::function<void()> on_doorbell);

	bool wide() const { return doorbell_page_ != QueueTable::classic_doorbell; }
	u32 index() const { return index_.value(); }
	request::QueuePlacement placement() const
	{
		return {ring_.slot_size(), index(), block_.offset()};
	}
	u32 slot_count() const { return ring_.count(); }
	u32 slot_size() const { return ring_.slot_size(); }
	u32 doorbell_page() const { return doorbell_page_; }

	u32 available() const;
	// The slot stays the host's memory: copy from it before checking.
	ByteView take();
	// For a QP that returns to the reset state.
	void clear();
	// Continues in another place, whose slots are as large. Fails if the work does not fit.
	bool move_to(WorkQueuePlace place);

	// Asks for a doorbell at the next post. Fails if work came meanwhile.
	bool sleep();
	void wake();
	void show(QpState state, u8 gate);

private:
	IndexBlock &shared() const { return *reinterpret_cast<IndexBlock *>(block_.data()); }

	QueueTable::Index index_;
	AdapterRam::Block block_;
	Ring ring_;
	u32 doorbell_page_;
	u32 consumer_ = 0;
};

struct Receive {
	u64 context;
	iwarp::Buffer buffer;
};

// A QP's own receive queue, or a shared one.
class ReceiveReader : Pinned {
public:
	ReceiveReader(Services &services, WorkQueuePlace place, const Accessor &accessor,
		      u64 context);

	WorkReader &queue() { return queue_; }
	// The buffers of a shared queue belong to its PD, not to the QP's.
	const Accessor &accessor() const { return accessor_; }

	bool take(Receive &receive);
	// Schedules the task when a receive has been posted.
	void wait(Task &task);
	void stop_waiting(Task &task) { std::erase(waiting_, &task); }

	u32 limit() const { return limit_; }
	void set_limit(u32 limit) { limit_ = limit; }

	// The number of QPs that take from it.
	u32 users = 0;

private:
	void posted();

	Services &services_;
	WorkReader queue_;
	Accessor accessor_;
	u64 context_;
	u32 limit_ = 0;
	std::vector<Task *> waiting_;
};

} // namespace c2::emu
