// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "adapter/completion_writer.h"

namespace c2::emu {

CompletionWriter::CompletionWriter(Services &services, AdapterRam::Block block, const Place &place,
				   bool wide, u64 context, u32 vector)
	: services_(services), index_(services.queues), block_(std::move(block)), place_(place),
	  wide_(wide), context_(context), vector_(vector)
{
	publish_producer(place_, 0);
}

u32 CompletionWriter::consumer() const
{
	return wide_ ? shared().wide_host_index.observe() : shared().host_index.observe();
}

bool CompletionWriter::locate(const Place &place, u64 address, u32 length)
{
	found_.clear();
	return services_.stags.locate({.pd = cq_memory_pd, .stag_zero = true},
				      {place.stag, length, address}, iwarp::Use::local_write,
				      &found_) == iwarp::Fault::none;
}

bool CompletionWriter::locate_slot(const Place &place, u32 index)
{
	return locate(place, place.slots + u64{index} * sizeof(Completion), sizeof(Completion));
}

bool CompletionWriter::publish_producer(const Place &place, u32 producer)
{
	const u32 size = wide_ ? sizeof(u32) : sizeof(u16);
	if (!locate(place, place.index_word, size))
		return false;
	void *word = found_.pieces()->iov_base;
	if (found_.count() != 1 || reinterpret_cast<std::uintptr_t>(word) % size)
		return false;
	if (wide_)
		static_cast<SharedWord<u32> *>(word)->publish(producer);
	else
		static_cast<SharedWord<u16> *>(word)->publish(u16(producer));
	return true;
}

bool CompletionWriter::push(const Completion &completion, bool solicited)
{
	if (broken_)
		return false;
	const u32 next = producer_ + 1 == place_.slot_count ? 0 : producer_ + 1;
	const bool full = next == consumer() ||
			  std::exchange(services_.faults.overrun_next_completion, false);
	if (!full && locate_slot(place_, producer_)) {
		found_.fill(bytes_of(completion).data());
		producer_ = next;
		if (publish_producer(place_, next)) {
			notify(solicited || completion.header.status != Status::ok);
			return true;
		}
	}
	broken_ = true;
	services_.mailbox.post_event(bytes_of(
		services_.event(EventId::cq_overflow, ObjectType::cq, handle(), context_)));
	return false;
}

void CompletionWriter::notify(bool solicited)
{
	full_barrier();
	if (!(shared().armed.observe() & arming::armed))
		return;
	const u8 wanted = shared().notification.observe();
	if (wanted != arming::next_completion && (wanted != arming::next_solicited || !solicited))
		return;
	shared().armed.publish(0);
	services_.interrupts.cq_fired(handle(), vector_);
}

Answer<> CompletionWriter::resize(const Place &place)
{
	const Ring ring(nullptr, place_.slot_count, 0);
	u32 from = consumer();
	if (!wide_ || broken_ || !ring.holds(from))
		return std::unexpected(Status::bad_cq);
	const u32 unread = ring.distance(from, producer_);
	if (unread >= place.slot_count)
		return std::unexpected(Status::cq_too_small);

	for (u32 to = 0; to < unread; ++to, from = ring.next(from)) {
		Bytes<sizeof(Completion)> entry;
		if (!locate_slot(place_, from))
			return std::unexpected(Status::bad_address);
		found_.copy_out(entry.data(), 0, entry.size());
		if (!locate_slot(place, to))
			return std::unexpected(Status::bad_address);
		found_.fill(entry.data());
	}
	if (!publish_producer(place, unread))
		return std::unexpected(Status::bad_address);
	place_ = place;
	producer_ = unread;
	shared().wide_host_index.publish(0);
	return {};
}

} // namespace c2::emu
