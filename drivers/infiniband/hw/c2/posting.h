/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// What the driver's three kinds of work queue have in common.
#pragma once

#include <c2/work_queue.h>

#include "adapter.h"

namespace c2::driver {

constexpr int code_of(PostResult result)
{
	static_assert(int(PostResult::full) == C2_ENOMEM && int(PostResult::invalid) == C2_EINVAL &&
		      int(PostResult::unsupported) == C2_EOPNOTSUPP);
	return -int(result);
}

constexpr u32 size_of(const c2_queue_info &queue)
{
	return round_up(u32{sizeof(IndexBlock)} + queue.slot_count * queue.slot_size,
			sizeof(IndexBlock));
}

inline QueueShape shape_of(const c2_pages &pages, const c2_queue_info &queue)
{
	return {Device::window_offset(pages) + queue.index_block, queue.slot_count,
		queue.slot_size};
}

// The driver's own end of a work queue.
class PostingEnd : Pinned {
public:
	Result<WorkQueueMemory> init(Adapter &adapter, u32 index_block, const c2_queue_info &queue)
	{
		adapter_ = &adapter;
		queue_index_ = queue.queue_index;
		records_ = TRY(make_array<WorkRecord>(queue.slot_count));
		return WorkQueueMemory{
			TRY(adapter.device.index_block(index_block,
						       u64{queue.slot_count} * queue.slot_size)),
			queue.slot_count, queue.slot_size, queue.max_sge, records_.get()};
	}

	// Walks a list under the lock. `post` takes one request, gives the next, and returns a
	// PostResult. The card is only known to work with a doorbell to each request.
	template <typename Post>
	int post_list(SlotProducer &queue, const void *&list, Post &&post)
	{
		const SpinLock::Guard guard(lock);
		const bool extended = adapter_->extended();
		if (extended && !orphaned && queue.index_block().gate.observe() & gate::closed)
			return -C2_EINVAL;

		PostResult result = PostResult::ok;
		const void *const first = list;
		for (const void *next; list && (result = post(list, next)) == PostResult::ok;
		     list = next) {
			if (!extended && !orphaned) {
				queue.publish();
				adapter_->device.ring({u16(queue_index_), ++post_count_});
			}
		}
		posted_ |= list != first;
		if (extended && !orphaned && list != first) {
			queue.publish();
			if (queue.doorbell_wanted())
				c2_doorbell_write(adapter_->host(),
						  adapter_->kernel_doorbell->offset +
							  doorbell_page::ring,
						  queue_index_);
		}
		return code_of(result);
	}

	bool has_posted()
	{
		const SpinLock::Guard guard(lock);
		return posted_;
	}

	SpinLock lock{C2_LOCK_POST};
	// Under the lock. The adapter is told of no more requests, and the driver flushes them.
	bool orphaned = false;

private:
	Adapter *adapter_ = nullptr;
	Array<WorkRecord> records_;
	u32 queue_index_ = 0;
	u16 post_count_ = 0;
	bool posted_ = false;
};

struct ReceiveRequest {
	u64 wr_id;
	std::span<const c2_sge> sges;

	static ReceiveRequest read(const void *request, const void *&next)
	{
		u64 wr_id = 0;
		const c2_sge *sges = nullptr;
		u32 count = 0;
		next = c2_read_receive(request, &wr_id, &sges, &count);
		return {wr_id, {sges, count}};
	}
};

} // namespace c2::driver
