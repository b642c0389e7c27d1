/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Gives out the queue indices, which CQs and work queues share, and routes doorbells by them.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include <c2/ring.h>

#include "base/event_loop.h"
#include "verbs/limits.h"

namespace c2::emu {

static_assert(queue_index::first_free + 2 * limits::qps + limits::cqs + limits::srqs <
		      queue_index_limit,
	      "the limits on objects keep the indices from running out");

class QueueTable : Pinned {
public:
	// In place of a doorbell page: the register in BAR0.
	static constexpr u32 classic_doorbell = ~0U;

	class Index : Pinned {
	public:
		explicit Index(QueueTable &table) : table_(table), value_(table.claim(*this)) {}
		~Index() { table_.owners_[value_] = nullptr; }

		u32 value() const { return value_; }
		void on_doorbell(u32 page, std::function<void()> handler)
		{
			page_ = page;
			handler_ = std::move(handler);
		}

	private:
		friend class QueueTable;

		QueueTable &table_;
		u32 value_;
		u32 page_ = classic_doorbell;
		std::function<void()> handler_;
	};

	// A doorbell only makes the adapter look at the queue. It is ignored unless it comes from
	// the doorbell page of the queue's owner.
	void ring(u32 page, u32 queue) const
	{
		const Index *owner = queue < owners_.size() ? owners_[queue] : nullptr;
		if (owner && owner->handler_ && owner->page_ == page)
			owner->handler_();
	}

private:
	// Indices are given out in rotation, so that a stale hint or handle finds nothing for a
	// long time.
	u32 claim(Index &owner)
	{
		do
			last_ = last_ + 1 < queue_index_limit ? last_ + 1 : queue_index::first_free;
		while (last_ < owners_.size() && owners_[last_]);
		if (last_ >= owners_.size())
			owners_.resize(last_ + 1);
		owners_[last_] = &owner;
		return last_;
	}

	std::vector<Index *> owners_;
	u32 last_ = queue_index::first_free - 1;
};

} // namespace c2::emu
