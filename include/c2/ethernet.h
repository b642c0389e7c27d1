/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The Ethernet descriptor rings, which lie at fixed places in BAR4.
#pragma once

#include <c2/shared_memory.h>

namespace c2::ethernet {

inline constexpr u32 receive_ring = 0x08000000;
inline constexpr u32 receive_slots = 256;
inline constexpr u32 transmit_ring = 0x08001000;
inline constexpr u32 transmit_slots = 341;
inline constexpr u32 receive_cursor = 0x08001ffc;
inline constexpr u32 cursor_quiesce = 1U << 31;

inline constexpr u32 max_mtu = 9000;

struct TransmitDescriptor {
	static constexpr u16 done = 0;
	static constexpr u16 ready = 1;
	static constexpr u16 unused = 2;

	SharedWord<u16> flags;
	Be<u16> length;
	Be<u64> address;
};
static_assert(sizeof(TransmitDescriptor) == 12);

struct ReceiveDescriptor {
	static constexpr u16 unused = 0;
	static constexpr u16 ready = 1;
	static constexpr u16 done = 2;

	SharedWord<u16> flags;
	Be<u16> status;
	Be<u16> count;
	Be<u16> capacity;
	Be<u64> address;
};
static_assert(sizeof(ReceiveDescriptor) == 16);

// Precedes the frame in the host's buffer. The adapter writes the flags last.
struct ReceiveHeader {
	static constexpr u16 done = 2;
	static constexpr u16 good = 1;

	Le<u16> flags;
	Le<u16> status;
	Le<u16> length;
	Le<u16> reserved;
};
static_assert(sizeof(ReceiveHeader) == 8);

} // namespace c2::ethernet
