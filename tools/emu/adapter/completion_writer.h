/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The adapter's side of a completion queue.
#pragma once

#include "adapter/services.h"

namespace c2::emu {

class CompletionWriter : Pinned {
public:
	struct Place {
		u32 stag;
		u64 index_word;
		u64 slots;
		u32 slot_count;
	};

	static Place extended_place(const HostMemory &memory, u32 slot_count)
	{
		return {memory.stag, memory.address, memory.address + sizeof(CqHead), slot_count};
	}

	CompletionWriter(Services &services, AdapterRam::Block block, const Place &place, bool wide,
			 u64 context, u32 vector);

	u32 handle() const { return index_.value(); }
	u32 index_block() const { return block_.offset(); }

	// Fails from the moment that the queue has overflowed.
	bool push(const Completion &completion, bool solicited);
	Answer<> resize(const Place &place);

	// The number of work queues that complete here.
	u32 users = 0;

private:
	IndexBlock &shared() const { return *reinterpret_cast<IndexBlock *>(block_.data()); }
	u32 consumer() const;
	bool locate(const Place &place, u64 address, u32 length);
	bool locate_slot(const Place &place, u32 index);
	bool publish_producer(const Place &place, u32 producer);
	void notify(bool solicited);

	Services &services_;
	QueueTable::Index index_;
	AdapterRam::Block block_;
	Place place_;
	bool wide_;
	u64 context_;
	u32 vector_;
	u32 producer_ = 0;
	bool broken_ = false;
	Scatter found_;
};

} // namespace c2::emu
