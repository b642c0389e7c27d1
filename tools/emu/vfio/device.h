/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// What the vfio-user server needs of a PCI device. Regions and interrupts have VFIO's numbers.
#pragma once

#include <system_error>
#include <vector>

#include "base/bytes.h"
#include "base/fd.h"

namespace c2::emu::vfio {

struct Area {
	u64 offset;
	u64 size;
};

struct Region {
	u64 size = 0;
	int fd = -1; // backs the mappable areas, each at its own offset
	std::vector<Area> mappable;
};

class Device {
public:
	virtual ~Device() = default;

	virtual Region region(u32 index) const = 0;
	// The server has checked that the access lies within the region.
	virtual void read(u32 region, u64 offset, std::span<u8> data) = 0;
	virtual void write(u32 region, u64 offset, ByteView data) = 0;

	virtual std::error_code map(Area bus_range, const Fd &file, u64 file_offset,
				    bool writable) = 0;
	virtual void unmap(Area bus_range) = 0;

	virtual u32 interrupt_count(u32 index) const = 0;
	// An empty descriptor disconnects the interrupt.
	virtual void connect_interrupt(u32 index, u32 number, Fd eventfd) = 0;
	// The line is the legacy interrupt, INTx.
	virtual void mask_line(bool masked) = 0;
	// Each signal of the eventfd unmasks the line, until the line or the eventfd is replaced.
	virtual void connect_line_unmask(Fd eventfd) = 0;

	virtual void reset() = 0;
};

} // namespace c2::emu::vfio
