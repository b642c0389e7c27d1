// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The sender's side of long messages (c2link.md, Long messages). It asks the peer for landing
// buffers that suit what is being sent, and keeps staging buffers of the same size.
#pragma once

#include "pool.h"

namespace c2link::detail {

class Staging {
public:
	explicit Staging(Budget &budget) : budget_(budget) {}

	// Until this call no message is long.
	void enable(size_t longest_short_message, uint32_t largest_buffer);
	bool is_long(size_t size) const { return size > longest_short_message_; }

	// Choosing the size.

	void note_message(size_t size);
	// Shrinks the buffers to what was needed since the last call. Returns whether any remain.
	bool review();
	bool has_request() const;
	// Gives the present buffers up, and returns the size to ask for.
	uint32_t take_request(Link &link);
	// Throws Error.
	void take_offer(Link &link, const wire::Offer &offer);
	// The link must have gone.
	void release();

	// Using the buffers.

	// Null while there are none, or they are about to be replaced.
	Pool *pool() const { return wanted_ == offered_ ? pool_.get() : nullptr; }
	std::shared_ptr<Pool> share_pool() const { return pool_; }
	bool is_exhausted() const { return pool_ && !pool_->has_free(); }
	// A slot of the pool has been filled. The buffers stay until complete() has it back.
	void begin_write() { writes_++; }
	bool can_post() const { return unvacated_ < wire::landing_buffers; }
	void post(Link &link, uint32_t slot, uint32_t size, const Work &send);
	void complete(uint32_t slot);
	// Throws Error.
	void vacate(uint32_t count);

private:
	void give_up();

	Budget &budget_;
	size_t longest_short_message_ = SIZE_MAX;
	uint32_t largest_buffer_ = 0;

	// Sizes of one buffer.
	uint32_t wanted_ = 0;
	std::optional<uint32_t> requested_;
	uint32_t offered_ = 0;

	// Since the last review.
	uint32_t needed_ = 0;
	size_t unfitting_bytes_ = 0;
	bool refused_ = false;

	std::optional<Budget::Share> share_;
	std::shared_ptr<Pool> pool_;
	Remote landing_;
	uint32_t next_landing_ = 0;
	uint32_t writes_ = 0;
	uint32_t unvacated_ = 0;
};

} // namespace c2link::detail
