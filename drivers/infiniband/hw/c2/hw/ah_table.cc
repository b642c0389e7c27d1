// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "hw/ah_table.h"

namespace c2::driver {
namespace {

constexpr std::size_t handle_offset = offsetof(roce::AhEntry, handle);

// The next number that names the same entry. It is never 0, which marks an entry as free.
u32 successor_of(u32 number)
{
	const u32 next = number + roce::ah_table_entries;
	return next ? next : roce::ah_table_entries;
}

} // namespace

Result<> AhTable::FreeList::init(u32 first_index, u32 capacity)
{
	numbers_ = TRY(make_array<u32>(capacity));
	capacity_ = capacity;
	for (u32 index = 0; index < capacity; ++index)
		push(successor_of(first_index + index));
	return {};
}

u32 AhTable::FreeList::pop()
{
	--count_;
	return numbers_[std::exchange(oldest_, (oldest_ + 1) % capacity_)];
}

void AhTable::FreeList::push(u32 number)
{
	numbers_[(oldest_ + count_) % capacity_] = number;
	++count_;
}

Result<> AhTable::init(const Device &device, const AdapterMemory &memory, u32 shared_entries)
{
	pages_ = TRY(memory.take_heap(roce::ah_table_entries * sizeof(roce::AhEntry), nullptr));
	entries_ = device.ram(pages_->offset);
	TRY(free_.unlocked().kernel.init(0, kernel_entries));
	return free_.unlocked().shared.init(kernel_entries, shared_entries);
}

Result<u32> AhTable::take_number(bool for_kernel)
{
	const auto free = free_.lock();
	FreeList &list = for_kernel && !free->kernel.empty() ? free->kernel : free->shared;
	if (list.empty())
		return fail(C2_ENOMEM);
	return list.pop();
}

Result<u32> AhTable::insert(roce::AhEntry entry, bool for_kernel)
{
	const u32 handle = std::bit_cast<u32>(Le<u32>(TRY(take_number(for_kernel))));
	entry.handle = 0;
	place_of(handle).write(entry);
	full_barrier();
	(place_of(handle) + handle_offset).write(handle);
	return handle;
}

void AhTable::erase(u32 handle)
{
	(place_of(handle) + handle_offset).write(u32{0});
	full_barrier();
	const auto free = free_.lock();
	FreeList &list = roce::ah_index(handle) < kernel_entries ? free->kernel : free->shared;
	list.push(successor_of(std::bit_cast<Le<u32>>(handle)));
}

} // namespace c2::driver
