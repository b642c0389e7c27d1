/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The adapter's registers and RAM, and whether it still lives.
#pragma once

#include <c2/io_memory.h>
#include <c2/pci.h>
#include <c2/ring.h>

#include "core.h"
#include "lock.h"

namespace c2::driver {

class Device : Pinned {
public:
	// What a register of a card that has left the bus reads as.
	static constexpr u32 absent = 0xffffffff;

	Device(c2_host *host, const c2_resources &resources) : host_(host), resources_(resources) {}

	c2_host *host() const { return host_; }
	const c2_resources &resources() const { return resources_; }
	bool extended() const { return resources_.extended; }

	u32 read(Register reg) const { return c2_register_read(host_, u32(reg)); }
	void write(Register reg, u32 value) const { c2_register_write(host_, u32(reg), value); }
	// The one doorbell of a classic adapter.
	void ring(Doorbell doorbell);

	IoMemory ram(u64 bar_offset) const { return IoMemory(resources_.ram) + bar_offset; }
	static u32 window_offset(const c2_pages &pages)
	{
		return u32(pages.offset - window_origin);
	}
	// For a place that the adapter named, which may be anywhere.
	Result<IoMemory> window(u32 offset, u64 size) const;
	Result<IndexBlock *> index_block(u32 offset, u64 slot_bytes = 0) const;

	bool dead() const { return dead_.load(); }
	// From here on the adapter can do no DMA, so memory that it knows of may be freed.
	void give_up(const char *reason);
	// The same, when nothing is wrong.
	void retire();

private:
	c2_host *host_;
	c2_resources resources_;
	SpinLock doorbell_lock_{C2_LOCK_DOORBELL};
	Atomic<bool> dead_;
};

} // namespace c2::driver
