/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Allocates whole pages of the adapter's BARs, within quotas.
#pragma once

#include <c2/pci.h>

#include "base/quota.h"

namespace c2::driver {

void get_pages(c2_pages *pages);
void put_pages(c2_pages *pages);

// One reference to some pages. A process's mapping holds another, and can outlast the object.
using Pages = Held<c2_pages, put_pages>;

class Pool {
public:
	Result<> init(c2_host *host, unsigned bar, u64 offset, u64 size);
	// The pages count against the quota, if there is one, until they return to the pool.
	// They come from `overflow` if this pool has no room.
	Result<Pages> take(u64 size, Quota *quota = nullptr, const Pool *overflow = nullptr) const;

private:
	Held<c2_pool, c2_pool_destroy> pool_;
};

// What an extended adapter leaves to the host to share out: the doorbell pages, and the heap in its
// RAM that holds queues and device memory.
//
// An eighth of the heap is the kernel's alone, so that storage can reconnect whatever processes do.
// One context may have three quarters, which leaves an eighth to the others.
class AdapterMemory : Immovable {
public:
	explicit AdapterMemory(c2_host *host) : host_(host) {}

	Result<> init(u64 heap_offset, u64 heap_size, u64 doorbells_size);

	u64 heap_per_context() const { return heap_size_ / 4 * 3; }
	// The quota is null for the kernel.
	Result<Pages> take_heap(u64 size, Quota *quota) const;

	Result<Pages> take_doorbell() const { return doorbells_.take(doorbell_page::size); }
	const c2_pages *kernel_doorbell() const { return kernel_doorbell_.get(); }
	void ring_kernel_doorbell(u32 queue_index) const
	{
		c2_doorbell_write(host_, kernel_doorbell_->offset + doorbell_page::ring,
				  queue_index);
	}

private:
	c2_host *host_;
	u64 heap_size_ = 0;
	Pool kernel_heap_;
	Pool shared_heap_;
	Pool doorbells_;
	Pages kernel_doorbell_;
};

} // namespace c2::driver
