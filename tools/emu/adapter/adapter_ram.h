/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The adapter's RAM, which is BAR4. The host pays only for the pages in use.
#pragma once

#include <map>
#include <optional>

#include <c2/pci.h>

#include "base/event_loop.h"
#include "base/mapping.h"

namespace c2::emu {

// In window offsets.
namespace layout {
inline constexpr u32 request_index_block = 0x1000; // on a page of its own, whose writes trap
inline constexpr u32 reply_index_block = 0x2000;
inline constexpr u32 event_index_block = 0x2040;
inline constexpr u32 request_ring = 0x3000;
inline constexpr u32 window_size = 0x10000;
// For the queues that classic requests create.
inline constexpr u32 pool = window_size;
inline constexpr u32 pool_end = 0x08000000 - window_origin;
// For the host to share out; it reaches to the end of an extended adapter's BAR.
inline constexpr u32 heap = bar::min_ram_size - window_origin;
} // namespace layout

class AdapterRam : Pinned {
public:
	static constexpr u32 page_size = 4096;

	// Starts as zeroes.
	class Block {
	public:
		Block(AdapterRam &ram, u32 offset, u32 size);
		Block(Block &&other) noexcept;
		Block &operator=(Block other) noexcept;
		~Block();

		u32 offset() const { return offset_; }
		u8 *data() const { return ram_->window(offset_); }

	private:
		AdapterRam *ram_;
		u32 offset_;
		u32 size_;
	};

	explicit AdapterRam(u64 size);

	int fd() const { return file_.get(); }
	u64 size() const { return mapping_.bytes().size(); }
	u8 *at(u64 bar_offset) const { return &mapping_.bytes()[bar_offset]; }
	u8 *window(u32 offset) const { return at(u64{window_origin} + offset); }
	u32 heap_size() const { return u32(size() - bar::min_ram_size); }
	bool in_heap(u64 offset, u64 length) const;

	void clear(u64 bar_offset, u64 length);
	// Whole pages from the pool.
	std::optional<Block> allocate(u32 size);
	// A part of the heap that the host has chosen.
	std::optional<Block> borrow(u32 offset, u64 size);

private:
	Fd file_;
	Mapping mapping_;
	std::map<u32, u32> allocated_;
};

} // namespace c2::emu
