/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Posting to a send queue, a receive queue or an SRQ: the lock, the records and the doorbell.
#pragma once

#include <cstdlib>

#include "context.h"

namespace c2::provider {

static_assert(sizeof(c2_sge) == sizeof(ibv_sge) &&
	      offsetof(c2_sge, length) == offsetof(ibv_sge, length) &&
	      offsetof(c2_sge, lkey) == offsetof(ibv_sge, lkey));

inline const c2_sge *sges_of(const ibv_sge *list)
{
	return reinterpret_cast<const c2_sge *>(list);
}

// Also sets errno on failure.
inline int errno_of(PostResult result)
{
	static_assert(int(PostResult::full) == ENOMEM && int(PostResult::invalid) == EINVAL &&
		      int(PostResult::unsupported) == EOPNOTSUPP);
	return c2_with_errno(int(result));
}

class Poster {
public:
	// There is a record to each slot, and at least `min_records`. Those that are never used
	// cost only address space.
	Result<WorkQueueMemory> init(const Context &context, const Mapping &mapping,
				     const c2_abi_work_queue &queue, u32 min_records = 0)
	{
		context_ = &context;
		queue_index_ = queue.queue_index;
		records_.reset(static_cast<WorkRecord *>(
			std::calloc(larger(queue.slot_count, min_records), sizeof(WorkRecord))));
		if (!records_)
			return std::unexpected(ENOMEM);
		return WorkQueueMemory{reinterpret_cast<IndexBlock *>(&mapping[queue.index_block]),
				       queue.slot_count, queue.slot_size, queue.max_sge,
				       records_.get()};
	}

	// A dead adapter's queues take requests, so that they can be flushed.
	bool is_closed(const SlotProducer &queue) const
	{
		return queue.index_block().restrictions.observe() & restriction::no_posting &&
		       context_->alive();
	}

	void submit(SlotProducer &queue) const { context_->submit(queue, queue_index_); }

	// Posts a list with at most one doorbell. `post` takes one request.
	template <typename Request, typename Post>
	int post_list(SlotProducer &queue, Request *first, Request **bad, Post &&post)
	{
		const std::scoped_lock guard(lock);
		PostResult result = is_closed(queue) ? PostResult::invalid : PostResult::ok;
		Request *request = first;
		while (request && result == PostResult::ok) {
			result = post(*request);
			if (result == PostResult::ok)
				request = request->next;
		}
		if (request != first)
			submit(queue);
		if (result != PostResult::ok)
			*bad = request;
		return errno_of(result);
	}

	template <typename Queue>
	int post_receives(Queue &queue, ibv_recv_wr *first, ibv_recv_wr **bad)
	{
		return post_list(queue, first, bad, [&](const ibv_recv_wr &wr) {
			return queue.post(wr.wr_id, {sges_of(wr.sg_list), u32(wr.num_sge)});
		});
	}

	Lock lock;

private:
	const Context *context_ = nullptr;
	u32 queue_index_ = 0;
	std::unique_ptr<WorkRecord, decltype(&std::free)> records_{nullptr, std::free};
};

} // namespace c2::provider
