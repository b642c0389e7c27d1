/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Finds a work queue its place in the adapter's RAM.
#pragma once

#include "device/adapter_ram.h"
#include "verbs/work_queue.h"

namespace c2::emu {

// One slot of a ring always stays empty.
constexpr bool valid_slot_count(u32 slots, u32 max_depth)
{
	return slots >= 1 && slots <= max_depth + 1;
}

// The adapter chooses the place of a classic queue. Empty if it has no room.
std::optional<WorkQueuePlace> place_classic_queue(AdapterRam &ram, u32 slot_count, u32 slot_size);
// The host chooses the place of an extended queue. Empty if its shape or place is not valid.
std::optional<WorkQueuePlace> place_extended_queue(AdapterRam &ram, const QueueShape &shape,
						   u32 min_slot_size, u32 doorbell_page);

} // namespace c2::emu
