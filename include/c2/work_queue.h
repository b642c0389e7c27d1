/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The host's side of the work queues, for driver and provider alike.
//
// Posting is serialised by the owner's lock and retiring by the CQ's. Each wr_id stays in a private
// table, so nothing that the adapter returns is ever taken for a pointer.
#pragma once

#include <span>

#include <c2/verbs.h>
#include <c2/work.h>

namespace c2 {

// The values are Linux's error numbers, which driver and provider pass on.
enum class PostResult : u8 { ok = 0, full = 12, invalid = 22, unsupported = 95 };

struct WorkRecord {
	u64 wr_id;
	u32 next_free;	// in a shared queue
	bool completes; // on success too
	bool pending;	// in a shared queue
};

// Where a work queue's parts lie. There is one record to each slot.
struct WorkQueueMemory {
	IndexBlock *index_block;
	u32 slot_count;
	u32 slot_size;
	u32 max_sges;
	WorkRecord *records;
};

// Writes the SGEs that are not empty, and returns their number.
inline u8 encode_sges(std::span<const c2_sge> sges, Sge *out, u64 &total_length)
{
	u8 count = 0;
	for (const c2_sge &sge : sges) {
		if (!sge.length)
			continue;
		out[count++] = {sge.lkey, sge.length, sge.addr};
		total_length += sge.length;
	}
	// The card may read the first one whatever the count.
	if (!count)
		out[0] = {};
	return count;
}

class SlotProducer {
public:
	u32 capacity() const { return ring_.count() - 1; }
	u32 max_sges() const { return max_sges_; }
	const IndexBlock &index_block() const { return *block_; }

	// Hands the adapter everything posted so far.
	void publish() { block_->host_index.publish(u16(producer_)); }

	// After publish(), on an extended adapter.
	bool doorbell_wanted() const
	{
		full_barrier();
		return block_->doorbell_wanted.observe();
	}

protected:
	SlotProducer() = default;
	explicit SlotProducer(const WorkQueueMemory &memory)
		: ring_(memory.index_block + 1, memory.slot_count, memory.slot_size),
		  block_(memory.index_block), records_(memory.records), max_sges_(memory.max_sges)
	{
	}

	void encode_receive(u32 tag, std::span<const c2_sge> sges)
	{
		auto *header = reinterpret_cast<Header *>(ring_.slot(producer_));
		u64 length = 0;
		const u8 count = encode_sges(sges, reinterpret_cast<Sge *>(header + 1), length);
		*header = {0, u8(WorkId::receive), Status::pending, count, 0, tag};
	}

	Ring ring_;
	IndexBlock *block_ = nullptr;
	WorkRecord *records_ = nullptr;
	u32 max_sges_ = 0;
	u32 producer_ = 0;
};

// A queue whose requests complete in the order of posting.
class WorkQueue : public SlotProducer {
public:
	// Frees the oldest `count` slots and gives the last one's wr_id. Fails if there are fewer.
	bool retire(u32 count, u64 &wr_id)
	{
		if (count == 0 || count > outstanding())
			return false;
		const u32 last = ring_.advance(consumer_, count - 1);
		wr_id = records_[last].wr_id;
		__atomic_store_n(&consumer_, ring_.next(last), __ATOMIC_RELEASE);
		return true;
	}

	// Retires the oldest request that is owed a completion, without the adapter's word.
	bool abandon_one(u64 &wr_id)
	{
		while (outstanding()) {
			const bool owed = records_[consumer_].completes;
			if (retire(1, wr_id) && owed)
				return true;
		}
		return false;
	}

	// Records a request that the adapter will never see, for abandon_one() to complete.
	PostResult post_doomed(u64 wr_id)
	{
		if (full())
			return PostResult::full;
		commit(wr_id, true);
		return PostResult::ok;
	}

	// When the adapter has reset the QP. Needs both locks.
	void clear() { producer_ = posted_ = consumer_ = 0; }

	// A batch may still be withdrawn, so its requests cannot be retired until it is committed.
	void begin_batch() { in_batch_ = true; }
	void commit_batch()
	{
		in_batch_ = false;
		__atomic_store_n(&posted_, producer_, __ATOMIC_RELEASE);
	}
	void withdraw_batch()
	{
		in_batch_ = false;
		producer_ = posted_;
	}

protected:
	using SlotProducer::SlotProducer;

	bool full() const
	{
		return ring_.next(producer_) == __atomic_load_n(&consumer_, __ATOMIC_ACQUIRE);
	}

	void commit(u64 wr_id, bool completes)
	{
		records_[producer_].wr_id = wr_id;
		records_[producer_].completes = completes;
		producer_ = ring_.next(producer_);
		if (!in_batch_)
			__atomic_store_n(&posted_, producer_, __ATOMIC_RELEASE);
	}

private:
	u32 outstanding() const
	{
		return ring_.distance(consumer_, __atomic_load_n(&posted_, __ATOMIC_ACQUIRE));
	}

	u32 consumer_ = 0;
	u32 posted_ = 0; // producer_, without the batch in progress
	bool in_batch_ = false;
};

class ReceiveQueue : public WorkQueue {
public:
	ReceiveQueue() = default;
	explicit ReceiveQueue(const WorkQueueMemory &memory) : WorkQueue(memory) {}

	PostResult post(u64 wr_id, std::span<const c2_sge> sges)
	{
		if (sges.size() > max_sges_)
			return PostResult::invalid;
		if (full())
			return PostResult::full;
		encode_receive(producer_, sges);
		commit(wr_id, true);
		return PostResult::ok;
	}
};

// The adapter takes a shared queue's slots in order, but its QPs complete them in any. So each
// request carries a tag; there are fewer tags than slots, which keeps the ring from filling.
// Several CQs retire at once, and push the tags on a lock-free stack that post() takes whole.
class SharedReceiveQueue : public SlotProducer {
public:
	SharedReceiveQueue() = default;
	explicit SharedReceiveQueue(const WorkQueueMemory &memory) : SlotProducer(memory)
	{
		for (u32 tag = capacity(); tag--;)
			records_[tag] = {.next_free = std::exchange(free_, tag)};
	}

	PostResult post(u64 wr_id, std::span<const c2_sge> sges)
	{
		if (sges.size() > max_sges_)
			return PostResult::invalid;
		if (free_ == none)
			free_ = __atomic_exchange_n(&retired_, none, __ATOMIC_ACQUIRE);
		if (free_ == none)
			return PostResult::full;
		const u32 tag = std::exchange(free_, records_[free_].next_free);
		records_[tag].wr_id = wr_id;
		__atomic_store_n(&records_[tag].pending, true, __ATOMIC_RELEASE);
		encode_receive(tag, sges);
		producer_ = ring_.next(producer_);
		return PostResult::ok;
	}

	bool retire(u64 tag, u64 &wr_id)
	{
		if (tag >= capacity() ||
		    !__atomic_exchange_n(&records_[tag].pending, false, __ATOMIC_ACQUIRE))
			return false;
		wr_id = records_[tag].wr_id;
		u32 head = __atomic_load_n(&retired_, __ATOMIC_RELAXED);
		do
			records_[tag].next_free = head;
		while (!__atomic_compare_exchange_n(&retired_, &head, u32(tag), true,
						    __ATOMIC_RELEASE, __ATOMIC_RELAXED));
		return true;
	}

private:
	static constexpr u32 none = ~0U;

	u32 free_ = none;
	u32 retired_ = none;
};

} // namespace c2
