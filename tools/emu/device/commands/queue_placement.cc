// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "device/commands/queue_placement.h"

#include "device/queue_formats.h"

namespace c2::emu {

std::optional<WorkQueuePlace> place_classic_queue(AdapterRam &ram, u32 slot_count, u32 slot_size)
{
	QueueMemory memory = ram.allocate(u32(WorkQueuePlace::size(slot_count, slot_size)));
	if (!memory)
		return {};
	return WorkQueuePlace{std::move(memory), &classic_queue_format, slot_count, slot_size,
			      QueueTable::classic_doorbell};
}

std::optional<WorkQueuePlace> place_extended_queue(AdapterRam &ram, const QueueShape &shape,
						   u32 min_slot_size, u32 doorbell_page)
{
	if (!valid_slot_count(shape.slot_count, limits::work_requests) ||
	    shape.slot_size < min_slot_size ||
	    shape.slot_size > extended_send_slot_size(max_sge, max_inline_data) ||
	    doorbell_page >= limits::doorbell_pages)
		return {};
	QueueMemory memory = ram.borrow(shape.index_block,
					WorkQueuePlace::size(shape.slot_count, shape.slot_size));
	if (!memory)
		return {};
	return WorkQueuePlace{std::move(memory), &extended_queue_format, shape.slot_count,
			      shape.slot_size, doorbell_page};
}

} // namespace c2::emu
