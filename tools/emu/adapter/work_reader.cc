// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "adapter/work_reader.h"

#include <algorithm>

#include "adapter/work_request.h"

namespace c2::emu {

WorkReader::WorkReader(Services &services, WorkQueuePlace place, std::function<void()> on_doorbell)
	: index_(services.queues), block_(std::move(place.block)),
	  ring_(block_.data() + sizeof(IndexBlock), place.slot_count, place.slot_size),
	  doorbell_page_(place.doorbell_page)
{
	index_.on_doorbell(doorbell_page_, std::move(on_doorbell));
}

// An index beyond the ring reads as no news.
u32 WorkReader::available() const
{
	const u32 producer = shared().host_index.observe();
	return ring_.holds(producer) ? ring_.distance(consumer_, producer) : 0;
}

ByteView WorkReader::take()
{
	return {ring_.slot(std::exchange(consumer_, ring_.next(consumer_))), ring_.slot_size()};
}

void WorkReader::clear()
{
	consumer_ = 0;
	shared().host_index.publish(0);
}

bool WorkReader::move_to(WorkQueuePlace place)
{
	const u32 count = available();
	if (count >= place.slot_count)
		return false;
	const Ring ring(place.block.data() + sizeof(IndexBlock), place.slot_count, slot_size());
	for (u32 index = 0; index < count; ++index)
		std::memmove(ring.slot(index), take().data(), slot_size());
	const u8 doorbell_wanted = shared().doorbell_wanted.observe();

	block_ = std::move(place.block);
	ring_ = ring;
	consumer_ = 0;
	shared().host_index.publish(u16(count));
	shared().doorbell_wanted.publish(doorbell_wanted);
	return true;
}

bool WorkReader::sleep()
{
	if (wide()) {
		shared().doorbell_wanted.publish(1);
		full_barrier();
	}
	return !available();
}

void WorkReader::wake()
{
	if (wide())
		shared().doorbell_wanted.publish(0);
}

void WorkReader::show(QpState state, u8 gate)
{
	if (!wide())
		return;
	shared().gate.publish(gate);
	shared().qp_state.publish(u8(state));
}

ReceiveReader::ReceiveReader(Services &services, WorkQueuePlace place, const Accessor &accessor,
			     u64 context)
	: services_(services), queue_(services, std::move(place), [this] { posted(); }),
	  accessor_(accessor), context_(context)
{
}

bool ReceiveReader::take(Receive &receive)
{
	const u32 available = queue_.available();
	if (!available)
		return false;
	receive.context = decode_receive(queue_.take(), receive.buffer);
	if (available <= limit_) {
		limit_ = 0;
		services_.mailbox.post_event(bytes_of(services_.event(
			EventId::srq_limit, ObjectType::srq, queue_.index(), context_)));
	}
	return true;
}

void ReceiveReader::wait(Task &task)
{
	if (!std::ranges::contains(waiting_, &task))
		waiting_.push_back(&task);
	if (!queue_.sleep())
		posted();
}

void ReceiveReader::posted()
{
	queue_.wake();
	for (Task *task : waiting_)
		task->schedule();
	waiting_.clear();
}

} // namespace c2::emu
