// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// One block of registered memory, cut into slots that each hold a segment.
#pragma once

#include "link.h"
#include "pages.h"
#include "wire.h"

namespace c2link::detail {

// The first slots are for sending and are taken one by one. The owner assigns the others.
// A Buffer shares ownership, so that it may outlive its channel.
class Pool {
public:
	Pool(uint32_t send_slots, uint32_t other_slots, uint32_t buffer_size)
		: buffer_size_(buffer_size),
		  stride_((size_t{buffer_size} + 2 * line - 1) / line * line),
		  pages_(stride_ * (send_slots + other_slots))
	{
		for (uint32_t slot = send_slots; slot-- > 0;)
			free_.push_back(slot);
	}

	void register_with(Link &link) { key_ = link.register_local(pages_.bytes()); }
	void deregister_from(Link &link) { link.deregister(pages_.bytes()); }
	uint32_t key() const { return key_; }
	std::span<std::byte> memory() const { return pages_.bytes(); }
	size_t buffer_size() const { return buffer_size_; }

	std::span<std::byte> payload(uint32_t slot) const
	{
		return segment(slot).subspan(wire::header_size);
	}

	// The header lies just before the payload, which starts a cache line.
	std::span<std::byte> segment(uint32_t slot) const
	{
		return pages_.bytes().subspan(slot * stride_ + line - wire::header_size,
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

private:
	static constexpr size_t line = 64;

	size_t buffer_size_;
	size_t stride_;
	Pages pages_;
	uint32_t key_ = 0;
	std::vector<uint32_t> free_;
};

// The pool that a channel lends its Buffers from.
struct ChannelPool : Pool {
	using Pool::Pool;

	std::function<void()> on_buffer_dropped;
};

} // namespace c2link::detail
