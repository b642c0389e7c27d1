/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// A queue in host memory that the adapter fills: the replies, or the events.
#pragma once

#include <c2/requests.h>

#include "base/dma.h"
#include "hw/device.h"

namespace c2::driver {

// A private copy of a slot.
struct Message {
	Bytes<max_message_size> bytes;

	template <typename T>
	const T &as() const
	{
		static_assert(sizeof(T) <= max_message_size && alignof(T) == 1);
		return *reinterpret_cast<const T *>(bytes.data());
	}
};

// Whether the adapter's geometry for one of queues 0 to 2 is usable.
constexpr bool is_usable(const QueueGeometry &geometry, u32 min_slot_size)
{
	constexpr u64 max_ring_size = 4 << 20;
	return geometry.slot_count >= 2 && geometry.slot_count <= max_ring_slots &&
	       geometry.slot_size >= min_slot_size &&
	       u64{geometry.slot_count} * geometry.slot_size <= max_ring_size;
}

// One thread at a time may pop.
class HostQueue : Immovable {
public:
	Result<> init(const Device &device, const QueueGeometry &geometry,
		      const SharedWord<u16> &producer)
	{
		block_ = TRY(device.index_block(geometry.index_block));
		memory_ = TRY(DmaBuffer::allocate(device.host(), std::size_t{geometry.slot_count} *
									 geometry.slot_size));
		ring_ = Ring(memory_.as(), geometry.slot_count, geometry.slot_size);
		producer_ = &producer;
		return {};
	}

	u64 bus_address() const { return memory_.bus(); }

	// While the host polls, an entry raises no interrupt. Afterwards it must look once more.
	void set_polling(bool polling)
	{
		block_->host_polls.publish(polling);
		full_barrier();
	}

	// An index beyond the ring reads as an empty queue.
	bool pending() const
	{
		const u32 producer = producer_->observe();
		return ring_.holds(producer) && producer != consumer_.load();
	}

	bool pop(Message &message)
	{
		if (!pending())
			return false;
		const u32 index = consumer_.load();
		message = {};
		__builtin_memcpy(message.bytes.data(), ring_.slot(index),
				 smaller(ring_.slot_size(), max_message_size));
		compiler_barrier();
		consumer_.store(ring_.next(index));
		block_->host_index.publish(u16(ring_.next(index)));
		return true;
	}

private:
	DmaBuffer memory_;
	Ring ring_;
	IndexBlock *block_ = nullptr;
	const SharedWord<u16> *producer_ = nullptr;
	Atomic<u32> consumer_;
};

} // namespace c2::driver
