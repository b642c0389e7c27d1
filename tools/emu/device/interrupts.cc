// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "device/interrupts.h"

namespace c2::emu {
namespace {

// The host counts hints in 16 bits.
constexpr std::size_t max_hints = 0xffff;

} // namespace

std::optional<u32> Interrupts::read(Register reg)
{
	switch (reg) {
	case Register::rdma_status:
		return state_.rdma_status;
	case Register::network_status:
		state_.unseen_network_status = 0;
		return state_.network_status;
	case Register::network_mask:
		return state_.network_mask;
	case Register::interrupt_disable:
		return disabled_;
	case Register::host_hint: {
		if (state_.hints.empty())
			return host_hint_empty;
		const u32 queue = state_.hints.front();
		state_.hints.pop_front();
		return queue;
	}
	default:
		return {};
	}
}

bool Interrupts::write(Register reg, u32 value)
{
	switch (reg) {
	case Register::rdma_status:
		state_.rdma_status &= !(value & 1);
		break;
	case Register::network_status:
		// A host may acknowledge after it has scanned the rings, so bits that were raised
		// since it read the status stay set.
		state_.network_status &= ~value | state_.unseen_network_status;
		break;
	case Register::network_mask:
		state_.network_mask = value;
		break;
	case Register::interrupt_disable:
		disabled_ = value & 1;
		break;
	default:
		return false;
	}
	update_line();
	return true;
}

void Interrupts::start(u64 hint_counter)
{
	state_.hint_counter = hint_counter;
	bus_.publish<u16>(hint_counter, 0);
}

void Interrupts::stop()
{
	state_ = {};
	update_line();
}

void Interrupts::queue_advanced(u32 queue)
{
	if (bus_.uses_vectors())
		signal(msix_vector::control);
	else
		push_hint(queue);
}

void Interrupts::cq_fired(u32 queue, u32 vector)
{
	const std::optional<u64> &map = state_.notice_maps.at(vector);
	if (!bus_.uses_vectors() || !map) {
		push_hint(queue);
		return;
	}
	bus_.publish<u8>(*map + offsetof(NoticeMap, queues) + queue, 1);
	bus_.publish<u8>(*map + offsetof(NoticeMap, groups) + queue / NoticeMap::group_size, 1);
	signal(msix_vector::first_completion + vector);
}

void Interrupts::network_event(u32 bit)
{
	if (bus_.uses_vectors()) {
		signal(msix_vector::ethernet);
		return;
	}
	state_.network_status |= bit;
	state_.unseen_network_status |= bit;
	update_line();
}

void Interrupts::clear_network_status()
{
	state_.network_status = state_.unseen_network_status = 0;
	update_line();
}

void Interrupts::push_hint(u32 queue)
{
	if (state_.hints.size() == max_hints)
		return;
	state_.hints.push_back(u16(queue));
	bus_.publish<u16>(state_.hint_counter, ++state_.hint_count);
	state_.rdma_status = true;
	update_line();
}

void Interrupts::signal(unsigned vector)
{
	++counters_[Counter::interrupts];
	if (!std::exchange(lose_next_, false))
		bus_.signal(vector);
}

void Interrupts::update_line()
{
	const bool asserted =
		!disabled_ && (state_.rdma_status || state_.network_status & ~state_.network_mask);
	if (asserted == asserted_)
		return;
	asserted_ = asserted;
	counters_[Counter::interrupts] += asserted;
	if (!asserted || !std::exchange(lose_next_, false))
		bus_.set_line(asserted);
}

} // namespace c2::emu
