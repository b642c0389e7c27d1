/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The vfio-user messages that are not Linux's VFIO structs. All are in the host's byte order.
#pragma once

#include <c2/types.h>

namespace c2::emu::vfio {

enum class Command : u16 {
	version = 1,
	dma_map = 2,
	dma_unmap = 3,
	device_info = 4,
	region_info = 5,
	irq_info = 7,
	set_irqs = 8,
	region_read = 9,
	region_write = 10,
	reset = 13,
};

struct MessageHeader {
	static constexpr u32 type_mask = 0x0f;
	static constexpr u32 reply = 0x01;
	static constexpr u32 no_reply = 0x10;
	static constexpr u32 failed = 0x20;

	u16 id;
	Command command;
	u32 size;
	u32 flags;
	u32 error;
};

struct Version {
	u16 major;
	u16 minor;
};

struct DmaMap {
	static constexpr u32 writable = 2;

	u32 argsz;
	u32 flags;
	u64 offset;
	u64 address;
	u64 size;
};

struct DmaUnmap {
	static constexpr u32 all = 2;

	u32 argsz;
	u32 flags;
	u64 address;
	u64 size;
};

struct DeviceInfo {
	u32 argsz;
	u32 flags;
	u32 regions;
	u32 irqs;
};

struct SetIrqs {
	u32 argsz;
	u32 flags;
	u32 index;
	u32 start;
	u32 count;
};

struct RegionAccess {
	u64 offset;
	u32 region;
	u32 count;
};

inline constexpr u32 max_transfer = 4096;
inline constexpr u32 max_descriptors = 16;
// The device can hold more DMA maps than this, but QEMU refuses a server that announces more.
inline constexpr u32 announced_dma_maps = 65535;

} // namespace c2::emu::vfio
