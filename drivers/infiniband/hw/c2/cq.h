/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// A completion queue. The driver polls it, unless its memory is a process's.
#pragma once

#include <c2/completion_queue.h>

#include "dma_chunks.h"
#include "pd.h"
#include "stag.h"

struct c2_cq {};

namespace c2::driver {

class Cq : public c2_cq, Pinned {
public:
	// A work queue whose requests the adapter will not complete, so that the driver must.
	struct Orphans {
		QpQueues &qp;
		WorkQueue &queue;
		u32 opcode;
		// Under the poll lock.
		Orphans *next = nullptr;
		bool listed = false;
	};

	static Result<Owned<Cq>> create(Adapter &adapter, c2_context *context, u32 entries,
					u32 vector, const c2_pinned *memory, void *owner);
	static Cq &of(c2_cq *handle) { return *static_cast<Cq *>(handle); }
	Cq(Adapter &adapter, void *owner)
		: adapter_(adapter), owner_(owner), own_memory_(adapter.host())
	{
	}
	~Cq();

	u32 handle() const { return object_.handle(); }
	void *owner() const { return owner_; }
	c2_pages *pages() const { return bypassed_ ? pages_.get() : nullptr; }
	bool bypassed() const { return bypassed_; }

	Result<> resize(u32 entries, const c2_pinned &memory);
	int poll(int count, void *array);
	bool arm(bool solicited_only);
	void notify();
	void silence();
	void report_overrun() const;

	// Completes the queue's requests as flushed, after all that the adapter has written.
	void flush(Orphans &orphans);
	void announce_flushes();
	// Removes all trace of a work queue's requests, and calls `then` before anyone polls again.
	template <typename Then>
	void forget(Orphans &orphans, Then &&then)
	{
		const SpinLock::Guard guard(poll_lock_);
		if (!bypassed_) {
			queue_.forget(orphans.qp);
			unlist(orphans);
		}
		then();
	}

private:
	Result<> create_classic(u32 slot_count);
	Result<> create_extended(c2_context *context, u32 slot_count, u32 vector,
				 const c2_pinned *memory);
	Result<> attach(const request::CqCreate::Reply &reply, u32 slot_count, u32 head_offset);
	Result<Stag> register_memory(const c2_pinned &memory, u32 slot_count);
	QpQueues *find_qp(u32 number);
	bool poll_orphans(c2_wc &wc);
	void unlist(Orphans &orphans);

	Adapter &adapter_;
	void *owner_;
	IdTable<Cq>::Entry entry_;
	bool bypassed_ = false;
	DmaChunks own_memory_;
	Stag region_; // of the ring, on an extended adapter
	Pages pages_; // the index block, on an extended adapter
	AdapterObject<request::CqDestroy> object_;
	u32 queue_index_ = 0;

	// Keeps the calls of the owner's handler apart.
	SpinLock notify_lock_{C2_LOCK_NOTIFY};
	bool silenced_ = false;
	Atomic<bool> armed_;
	Atomic<bool> armed_for_any_;

	SpinLock poll_lock_{C2_LOCK_POLL};
	CompletionQueue<DmaChunks::Position> queue_;
	Atomic<Orphans *> orphans_;
};

} // namespace c2::driver
