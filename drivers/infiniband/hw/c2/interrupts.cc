// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "interrupts.h"

#include "adapter.h"
#include "cq.h"

namespace c2::driver {
namespace {

static_assert(C2_VECTOR_CONTROL == msix_vector::control &&
	      C2_VECTOR_ETHERNET == msix_vector::ethernet &&
	      C2_VECTOR_COMPLETION == msix_vector::first_completion);

// Clears each byte that is set, and then calls `use` with its index.
template <typename Use>
void for_each_set(std::span<SharedWord<u8>> bytes, Use &&use)
{
	for (u32 word = 0; word < bytes.size(); word += sizeof(u64)) {
		if (!reinterpret_cast<SharedWord<u64> *>(&bytes[word])->observe())
			continue;
		for (u32 index = word; index < word + sizeof(u64); ++index) {
			if (!bytes[index].observe())
				continue;
			bytes[index].publish(0);
			full_barrier();
			use(index);
		}
	}
}

} // namespace

Result<> Interrupts::init(const SharedWord<u16> &hint_counter)
{
	hint_counter_ = &hint_counter;
	cqs_ = TRY(make_array<Cq *>(queue_index_limit));
	for (u32 vector = msix_vector::first_completion;
	     vector < adapter_.device.resources().vectors; ++vector)
		notice_maps_[vector - msix_vector::first_completion] =
			TRY(DmaBuffer::allocate(adapter_.host(), sizeof(NoticeMap)));
	return {};
}

Result<u32> Interrupts::start_vectors()
{
	u32 count = 0;
	for (; count < notice_maps_.size() && notice_maps_[count].as(); ++count)
		TRY(adapter_.verbs.call(extended::SetNoticeMap{
			.vector = count, .address = notice_maps_[count].bus()}));
	return larger(count, 1);
}

Result<> Interrupts::connect(u32 queue, Cq &cq)
{
	Cq *none = nullptr;
	if (queue < queue_index::first_free || queue >= queue_index_limit ||
	    !__atomic_compare_exchange_n(&cqs_[queue], &none, &cq, false, __ATOMIC_RELEASE,
					 __ATOMIC_RELAXED)) {
		c2_warn(adapter_.host(), "the adapter gave a CQ the unusable index %u", queue);
		return fail(C2_EIO);
	}
	return {};
}

void Interrupts::disconnect(u32 queue)
{
	__atomic_store_n(&cqs_[queue], nullptr, __ATOMIC_RELEASE);
	c2_sync_interrupts(adapter_.host());
}

// Each status is acknowledged before the work is done, so that later work raises it again.
bool Interrupts::handle_line()
{
	const SpinLock::Guard guard(line_lock_);
	const Device &device = adapter_.device;
	const u32 network = device.read(Register::network_status);
	if (network == Device::absent)
		return false;
	if (network) {
		device.write(Register::network_status, network);
		c2_schedule_poll(adapter_.host());
	}
	const u32 rdma = device.read(Register::rdma_status);
	if (rdma) {
		device.write(Register::rdma_status, rdma);
		take_hints();
	}
	return network || rdma;
}

void Interrupts::take_hints()
{
	for (u16 count = hint_counter_->observe() - hints_taken_; count; --count) {
		const u32 queue = adapter_.device.read(Register::host_hint);
		if (queue & host_hint_empty)
			return;
		++hints_taken_;
		if (queue < queue_index::first_free)
			control_news();
		else if (queue < queue_index_limit)
			cq_news(queue);
	}
}

void Interrupts::handle_vector(unsigned vector)
{
	if (vector == msix_vector::control)
		control_news();
	else if (vector == msix_vector::ethernet)
		c2_schedule_poll(adapter_.host());
	else
		take_notices(*notice_maps_[vector - msix_vector::first_completion].as<NoticeMap>());
}

// Beside the real handlers, at worst it notifies a CQ twice.
void Interrupts::look_for_lost(const Mutex::Guard &)
{
	const u32 vectors = adapter_.device.resources().vectors;
	if (!vectors)
		handle_line();
	for (u32 vector = 0; vector < vectors; ++vector)
		handle_vector(vector);
}

void Interrupts::take_notices(NoticeMap &map)
{
	for_each_set(map.groups, [&](u32 group) {
		const u32 first = group * NoticeMap::group_size;
		for_each_set(std::span(map.queues).subspan(first, NoticeMap::group_size),
			     [&](u32 index) { cq_news(first + index); });
	});
}

void Interrupts::control_news()
{
	adapter_.verbs.wake();
	if (adapter_.events.waiting())
		c2_schedule_events(adapter_.host());
}

void Interrupts::cq_news(u32 queue)
{
	if (Cq *cq = __atomic_load_n(&cqs_[queue], __ATOMIC_ACQUIRE))
		cq->notify();
}

} // namespace c2::driver

using namespace c2::driver;

bool c2_adapter_line_interrupt(c2_adapter *adapter)
{
	return Adapter::of(adapter).interrupts.handle_line();
}

void c2_adapter_vector_interrupt(c2_adapter *adapter, unsigned int vector)
{
	Adapter::of(adapter).interrupts.handle_vector(vector);
}
