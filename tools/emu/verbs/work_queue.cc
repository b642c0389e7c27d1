// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "verbs/work_queue.h"

#include <algorithm>

namespace c2::emu {

WorkQueue::WorkQueue(QueueTable &indices, WorkQueuePlace place, std::function<void()> on_doorbell)
	: index_(indices), memory_(std::move(place.memory)),
	  ring_(memory_.get() + sizeof(IndexBlock), place.slot_count, place.slot_size),
	  format_(*place.format), doorbell_page_(place.doorbell_page)
{
	index_.on_doorbell(doorbell_page_, std::move(on_doorbell));
}

// The number of posted requests. A producer index beyond the ring counts as none.
u32 WorkQueue::available() const
{
	const u32 producer = shared().host_index.observe();
	return ring_.holds(producer) ? ring_.distance(consumer_, producer) : 0;
}

ByteView WorkQueue::take()
{
	return {ring_.slot(std::exchange(consumer_, ring_.next(consumer_))), ring_.slot_size()};
}

void WorkQueue::clear()
{
	consumer_ = 0;
	shared().host_index.publish(0);
}

bool WorkQueue::move_to(WorkQueuePlace place)
{
	const u32 count = available();
	if (count >= place.slot_count)
		return false;
	const Ring ring(place.memory.get() + sizeof(IndexBlock), place.slot_count, slot_size());
	for (u32 index = 0; index < count; ++index)
		std::memmove(ring.slot(index), take().data(), slot_size());
	const u8 doorbell_wanted = shared().doorbell_wanted.observe();

	memory_ = std::move(place.memory);
	ring_ = ring;
	consumer_ = 0;
	shared().host_index.publish(u16(count));
	shared().doorbell_wanted.publish(doorbell_wanted);
	return true;
}

bool WorkQueue::request_doorbell()
{
	if (format_.has_status_bytes) {
		shared().doorbell_wanted.publish(1);
		full_barrier();
	}
	return !available();
}

void WorkQueue::suppress_doorbell()
{
	if (format_.has_status_bytes)
		shared().doorbell_wanted.publish(0);
}

void WorkQueue::publish_state(QpState state, u8 restrictions)
{
	if (!format_.has_status_bytes)
		return;
	shared().restrictions.publish(restrictions);
	shared().qp_state.publish(u8(state));
}

ReceiveQueue::ReceiveQueue(QueueTable &indices, EventSink &events, WorkQueuePlace place,
			   const Accessor &accessor, u64 context)
	: events_(events), queue_(indices, std::move(place), [this] { posted(); }),
	  accessor_(accessor), context_(context)
{
}

bool ReceiveQueue::take(Receive &receive)
{
	const std::size_t available = queue_.available() + unused_.size();
	if (!available)
		return false;
	if (unused_.empty()) {
		decode_receive(queue_.take(), receive);
	} else {
		receive = unused_.back();
		unused_.pop_back();
	}
	if (available <= limit_) {
		limit_ = 0;
		events_.post(AsyncEvent::srq_limit, {ObjectType::srq, handle(), context_});
	}
	return true;
}

void ReceiveQueue::wait(Task &task)
{
	if (!std::ranges::contains(waiting_, &task))
		waiting_.push_back(&task);
	if (!queue_.request_doorbell())
		posted();
}

void ReceiveQueue::posted()
{
	queue_.suppress_doorbell();
	for (Task *task : waiting_)
		task->schedule();
	waiting_.clear();
}

} // namespace c2::emu
