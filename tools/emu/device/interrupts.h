/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Interrupts the host: by BAR0's registers and the line, or by MSI-X when that is enabled.
#pragma once

#include <deque>
#include <optional>

#include "device/bus.h"
#include "verbs/counters.h"
#include "verbs/limits.h"

namespace c2::emu {

class Interrupts {
public:
	Interrupts(Bus &bus, Counters &counters) : bus_(bus), counters_(counters) {}

	// These return empty and false for a register that is not an interrupt register.
	std::optional<u32> read(Register reg);
	bool write(Register reg, u32 value);

	void start(u64 hint_counter);
	void stop();
	void set_notice_map(u32 vector, u64 address) { state_.notice_maps.at(vector) = address; }

	void lose_next() { lose_next_ = true; }
	bool loses_next() const { return lose_next_; }

	void queue_advanced(u32 queue);
	void cq_fired(u32 queue, u32 vector);
	void network_event(u32 bit);
	void clear_network_status();

private:
	struct State {
		u64 hint_counter = 0;
		u16 hint_count = 0;
		std::deque<u16> hints;
		bool rdma_status = false;
		u32 network_status = 0;
		u32 unseen_network_status = 0; // raised since the host last read it
		u32 network_mask = network_bit::receive | network_bit::transmit;
		std::array<std::optional<u64>, limits::completion_vectors> notice_maps;
	};

	void push_hint(u32 queue);
	void signal(unsigned vector);
	void update_line();

	Bus &bus_;
	Counters &counters_;
	State state_;
	bool disabled_ = false;
	bool asserted_ = false;
	bool lose_next_ = false;
};

} // namespace c2::emu
