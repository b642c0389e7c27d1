/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The guest's RAM, by bus address.
#pragma once

#include <map>

#include "base/mapping.h"
#include "vfio/device.h"

namespace c2::emu::pci {

class GuestMemory {
public:
	std::error_code map(vfio::Area range, const Fd &file, u64 file_offset);
	// Drops every mapping that lies within the range.
	void unmap(vfio::Area range);

	// From the address to the end of its mapping; empty if there is none.
	std::span<u8> from(u64 address)
	{
		if (address - recent_start_ >= recent_.size() && !look_up(address))
			return {};
		return recent_.subspan(address - recent_start_);
	}

private:
	bool look_up(u64 address);

	std::map<u64, Mapping> mappings_;
	u64 recent_start_ = 0;
	std::span<u8> recent_;
};

} // namespace c2::emu::pci
