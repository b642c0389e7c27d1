/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Looks at the process's own memory only through the kernel, so that a range which is unmapped,
// even by another thread at that moment, gives an answer and not a signal.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "support.h"

namespace c2::provider {

// In the process's address space.
struct Range {
	u64 start;
	u64 length;

	u64 end() const { return start + length; }
	bool overlaps(const Range &other) const
	{
		return length && other.length && start < other.end() && other.start < end();
	}
};

bool is_mapped(const Range &range);
// The bytes that count against `ulimit -l`, and whether the process is exempt from it.
u64 pinned_memory();
bool may_exceed_lock_limit();

// The physical pages that a region had when it was registered. There are none if the kernel does
// not show them, as it does only to a process with CAP_SYS_ADMIN.
struct PinnedFrames {
	u64 first_page = 0;
	std::vector<u64> frames;
};

class MemoryProbe {
public:
	enum class Mapped { as_pinned, not_at_all, to_other_pages };

	MemoryProbe();
	MemoryProbe(const MemoryProbe &) = delete;
	MemoryProbe &operator=(const MemoryProbe &) = delete;
	~MemoryProbe();

	// A child of fork() must call this, or it sees its parent's pages.
	void open_page_map();

	PinnedFrames frames_of(const Range &range) const;
	// The range must lie within the one that gave the frames.
	Mapped compare(const Range &range, const PinnedFrames &pinned) const;
	// Adds a range's bytes to a digest. Fails with EFAULT if they are not mapped for reading.
	Result<u64> digest(const Range &range, u64 seed);

private:
	bool read_frames(u64 first_page, std::span<u64> frames) const;
	bool is_replaced(u64 page, u64 pinned_frame) const;

	u64 page_size_;
	int page_map_ = -1;
	std::array<char, 32 << 10> copy_;
};

} // namespace c2::provider
