// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The landing buffers of a channel, into which the sender writes long messages in rotation
// (c2link.md, Long messages).
#pragma once

#include "link.h"
#include "wire.h"

namespace c2link::detail {

// As their owner, the receiver, sees them.
class Landing {
public:
	// Throws Error if the memory cannot be registered.
	Landing(Link &link, uint32_t buffer_size)
		: buffer_size_(buffer_size),
		  memory_(std::make_unique_for_overwrite<std::byte[]>(size())),
		  offer_(link.register_for_writes({memory_.get(), size()}))
	{
	}

	// Whether the sender has yet to hear of something.
	bool has_news() const { return offer_ || vacated_; }
	std::optional<Remote> take_offer() { return std::exchange(offer_, {}); }
	uint8_t take_vacated()
	{
		granted_ += vacated_;
		return std::exchange(vacated_, 0);
	}

	// The sender says that it has filled the next buffer. Returns whether it was allowed to.
	bool fill(uint32_t size)
	{
		if (!granted_ || size > buffer_size_)
			return false;
		granted_--;
		return true;
	}

	Bytes oldest(uint32_t size) const
	{
		return {&memory_[size_t{oldest_} * buffer_size_], size};
	}
	void vacate_oldest()
	{
		oldest_ = (oldest_ + 1) % wire::landing_buffers;
		vacated_++;
	}

private:
	size_t size() const { return size_t{wire::landing_buffers} * buffer_size_; }

	uint32_t buffer_size_;
	std::unique_ptr<std::byte[]> memory_;
	std::optional<Remote> offer_;
	uint32_t granted_ = wire::landing_buffers;
	uint32_t oldest_ = 0;
	uint8_t vacated_ = 0;
};

// As the sender sees them.
class PeerLanding {
public:
	PeerLanding(Remote first, uint32_t buffer_size) : first_(first), buffer_size_(buffer_size)
	{
	}

	bool has_free() const { return free_ > 0; }
	Remote take()
	{
		free_--;
		const uint32_t index = std::exchange(next_, (next_ + 1) % wire::landing_buffers);
		return {first_.address + uint64_t{index} * buffer_size_, first_.key};
	}

	// Returns whether so many were in use.
	bool vacate(uint32_t count)
	{
		free_ += count;
		return free_ <= wire::landing_buffers;
	}

private:
	Remote first_;
	uint32_t buffer_size_;
	uint32_t free_ = wire::landing_buffers;
	uint32_t next_ = 0;
};

} // namespace c2link::detail
