// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The memory that the channels of one loop may register for long messages.
#pragma once

#include <c2link/loop.h>

namespace c2link::detail {

class Budget {
public:
	// A part of the budget, which its destructor gives back.
	class Share {
	public:
		// Throws Error if there is no room.
		Share(Budget &budget, size_t size) : budget_(budget), size_(size)
		{
			if (!budget.has_room(size))
				throw Error(Reason::no_resources, "the loop's budget is used up");
			budget.used_ += size;
		}
		Share(const Share &) = delete;
		Share &operator=(const Share &) = delete;
		~Share() { budget_.used_ -= size_; }

	private:
		Budget &budget_;
		size_t size_;
	};

	void set_limit(size_t limit) { limit_ = limit; }
	bool has_room(size_t size) const { return used_ + size <= limit_; }

private:
	size_t limit_ = Loop::default_long_message_budget;
	size_t used_ = 0;
};

} // namespace c2link::detail
