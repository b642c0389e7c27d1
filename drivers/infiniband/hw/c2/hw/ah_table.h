/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The address handles of a RoCE port, in the adapter's RAM. Only init() sleeps.
#pragma once

#include <c2/roce.h>

#include "hw/adapter_memory.h"
#include "hw/device.h"

namespace c2::driver {

class AhTable : Immovable {
public:
	// Linux's connection manager needs a handle for each message, whatever processes do.
	static constexpr u32 kernel_entries = 1024;
	static constexpr u32 max_shared_entries = roce::ah_table_entries - kernel_entries;

	Result<> init(const Device &device, const AdapterMemory &memory, u32 shared_entries);
	u32 window_offset() const { return Device::window_offset(*pages_); }

	// Gives the entry its handle, and returns that.
	Result<u32> insert(roce::AhEntry entry, bool for_kernel);
	roce::AhEntry read(u32 handle) const { return place_of(handle).read<roce::AhEntry>(); }
	void erase(u32 handle);

private:
	// The next handle of each free entry, oldest first, so that a stale one stays unused for
	// long.
	class FreeList {
	public:
		Result<> init(u32 first_index, u32 capacity);
		bool empty() const { return !count_; }
		u32 pop();
		void push(u32 number);

	private:
		Array<u32> numbers_;
		u32 capacity_ = 0;
		u32 oldest_ = 0;
		u32 count_ = 0;
	};

	struct FreeLists {
		FreeList kernel;
		FreeList shared;
	};

	Result<u32> take_number(bool for_kernel);
	IoMemory place_of(u32 handle) const
	{
		return entries_ + roce::ah_index(handle) * sizeof(roce::AhEntry);
	}

	Pages pages_;
	IoMemory entries_;
	Locked<FreeLists, SpinLock<C2_LOCK_TABLE>> free_;
};

} // namespace c2::driver
