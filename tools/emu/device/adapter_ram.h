/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The adapter's RAM, which is BAR4. The host pays only for the pages in use.
#pragma once

#include <map>

#include <c2/pci.h>

#include "base/event_loop.h"
#include "base/mapping.h"
#include "verbs/queue_format.h"
#include "verbs/stag_table.h"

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

	explicit AdapterRam(u64 size);

	int fd() const { return file_.get(); }
	u64 size() const { return mapping_.bytes().size(); }
	u8 *at(u64 bar_offset) const { return &mapping_.bytes()[bar_offset]; }
	u8 *window(u32 offset) const { return at(u64{window_origin} + offset); }
	// The window offset, by which the host knows that byte.
	u32 offset_of(const u8 *byte) const { return u32(byte - window(0)); }
	Heap heap() const;

	void clear(u64 bar_offset, u64 length);
	// Both give zeroed memory, or null. The first takes whole pages from the pool, and the
	// second a part of the heap that the host has chosen.
	QueueMemory allocate(u32 size);
	QueueMemory borrow(u32 offset, u64 size);

private:
	QueueMemory lend(u32 offset, u32 size);

	Fd file_;
	Mapping mapping_;
	std::map<u32, u32> allocated_;
};

} // namespace c2::emu
