// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A channel's memory: one block, registered once, cut into slots that each hold a segment.
#pragma once

#include "wire.h"

#include <c2link/channel.h>

namespace c2link::detail {

// The first slots are for sending and are lent out one by one. The owner assigns the others.
// A Buffer shares ownership, so that it may outlive its channel.
class Pool : public std::enable_shared_from_this<Pool> {
public:
	Pool(uint32_t send_slots, uint32_t other_slots, uint32_t buffer_size)
		: buffer_size_(buffer_size),
		  stride_((size_t{buffer_size} + 2 * line - 1) / line * line),
		  size_(stride_ * (send_slots + other_slots)),
		  memory_(static_cast<std::byte *>(operator new(size_, std::align_val_t{line})))
	{
		for (uint32_t slot = send_slots; slot-- > 0;)
			free_.push_back(slot);
	}

	std::span<std::byte> memory() const { return {memory_.get(), size_}; }
	std::span<std::byte> payload(uint32_t slot) const
	{
		return segment(slot).subspan(wire::header_size);
	}

	// The header lies just before the payload, which starts a cache line.
	std::span<std::byte> segment(uint32_t slot) const
	{
		return memory().subspan(slot * stride_ + line - wire::header_size,
					wire::header_size + buffer_size_);
	}

	bool has_free() const { return !free_.empty(); }
	void put(uint32_t slot) { free_.push_back(slot); }

	uint32_t take()
	{
		const uint32_t slot = free_.back();
		free_.pop_back();
		return slot;
	}

	Buffer lend() { return {shared_from_this(), take()}; }
	bool has_lent(const Buffer &buffer) const { return buffer.pool_.get() == this; }

	static uint32_t reclaim(Buffer &buffer)
	{
		buffer.pool_.reset();
		return buffer.slot_;
	}

	// Takes back the slot of a Buffer that was not sent.
	void drop(uint32_t slot)
	{
		put(slot);
		if (on_buffer_dropped)
			on_buffer_dropped();
	}

	std::function<void()> on_buffer_dropped;

private:
	static constexpr size_t line = 64;

	struct Free {
		void operator()(std::byte *memory) const
		{
			operator delete(memory, std::align_val_t{line});
		}
	};

	size_t buffer_size_;
	size_t stride_;
	size_t size_;
	std::unique_ptr<std::byte, Free> memory_;
	std::vector<uint32_t> free_;
};

} // namespace c2link::detail
