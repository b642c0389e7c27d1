/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The guest's RAM, by bus address.
#pragma once

#include <expected>
#include <map>
#include <memory>

#include "base/mapping.h"
#include "vfio/device.h"

namespace c2::emu::pci {

class GuestMemory {
public:
	std::error_code map(vfio::Area range, const Fd &file, u64 file_offset, bool writable);
	// Drops every mapping that lies within the range.
	void unmap(vfio::Area range);

	// From the address to the end of its mapping; empty if there is none that allows the
	// access.
	std::span<u8> from(u64 address, bool writing)
	{
		if (address - recent_start_ >= recent_.bytes.size() && !look_up(address))
			return {};
		return writing && !recent_.writable
			       ? std::span<u8>{}
			       : recent_.bytes.subspan(address - recent_start_);
	}

private:
	struct View {
		std::span<u8> bytes;
		bool writable = false;
	};
	struct Range {
		View view;
		std::shared_ptr<Mapping> file;
	};

	std::expected<std::shared_ptr<Mapping>, std::error_code> map_whole(const Fd &file);
	bool look_up(u64 address);

	// Each file is mapped once, whole. Behind an IOMMU each page is a range, and Linux allows a
	// process too few mappings to give each range its own.
	std::map<std::pair<dev_t, ino_t>, std::weak_ptr<Mapping>> files_;
	std::map<u64, Range> ranges_;
	u64 recent_start_ = 0;
	View recent_;
};

} // namespace c2::emu::pci
