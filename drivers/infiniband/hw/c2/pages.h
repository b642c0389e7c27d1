/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Whole pages of the adapter's BARs, and who may have how many.
#pragma once

#include "core.h"
#include "memory.h"

namespace c2::driver {

// One reference. A process's mapping is another, and can outlast the object that had the pages.
using Pages = Held<c2_pages, c2_pages_put>;

class Pool {
public:
	Result<> init(c2_host *host, unsigned bar, u64 offset, u64 size);
	// The pages count against the quota, if there is one, until they return to the pool.
	// They come from `overflow` if this pool has no room.
	Result<Pages> take(u64 size, Quota *quota = nullptr, const Pool *overflow = nullptr) const;

private:
	Held<c2_pool, c2_pool_destroy> pool_;
};

// The RAM of an extended adapter that holds queues and device memory. An eighth is the kernel's
// alone, so that storage can reconnect whatever processes do. One context may have three quarters,
// which leaves an eighth to the others.
class Heap {
public:
	Result<> init(c2_host *host, u64 offset, u64 size);
	u64 context_limit() const { return size_ / 4 * 3; }
	// The kernel has no quota.
	Result<Pages> take(u64 size, Quota *quota) const;

private:
	u64 size_ = 0;
	Pool kernel_reserve_;
	Pool shared_;
};

} // namespace c2::driver
