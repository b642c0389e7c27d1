/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Asks the kernel about the process's own memory before it reads any, so that a range which has
// been unmapped gives an answer and not a signal.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include <c2/types.h>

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

	PinnedFrames frames_of(const Range &range) const;
	// The range must lie within the one that gave the frames.
	Mapped compare(const Range &range, const PinnedFrames &pinned) const;
	// Adds a range's bytes to a digest. Fails if they cannot be read.
	std::optional<u64> digest(const Range &range, u64 seed) const;

private:
	bool read_frames(u64 first_page, std::span<u64> frames) const;
	bool is_replaced(u64 page, u64 pinned_frame) const;

	u64 page_size_;
	int page_map_;
};

} // namespace c2::provider
