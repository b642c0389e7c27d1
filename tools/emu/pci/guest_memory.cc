// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "pci/guest_memory.h"

#include <sys/stat.h>

namespace c2::emu::pci {

std::error_code GuestMemory::map(vfio::Area range, const Fd &file, u64 file_offset)
{
	// Touching a mapping beyond the end of its file would kill the process.
	struct stat status = {};
	if (fstat(file.get(), &status) < 0)
		return last_error();
	if (!range.size || !fits(range.offset, range.size, ~u64{0}) ||
	    !fits(file_offset, range.size, status.st_size))
		return make_error_code(std::errc::invalid_argument);

	const auto next = mappings_.lower_bound(range.offset);
	if (!from(range.offset).empty() ||
	    (next != mappings_.end() && next->first - range.offset < range.size))
		return make_error_code(std::errc::file_exists);

	Mapping mapping(file.get(), file_offset, range.size, PROT_READ | PROT_WRITE);
	if (mapping.bytes().empty())
		return last_error();
	madvise(mapping.bytes().data(), range.size, MADV_DONTDUMP);
	mappings_.emplace(range.offset, std::move(mapping));
	return {};
}

void GuestMemory::unmap(vfio::Area range)
{
	recent_ = {};
	auto entry = mappings_.lower_bound(range.offset);
	while (entry != mappings_.end() &&
	       fits(entry->first - range.offset, entry->second.bytes().size(), range.size))
		entry = mappings_.erase(entry);
}

bool GuestMemory::look_up(u64 address)
{
	auto entry = mappings_.upper_bound(address);
	if (entry == mappings_.begin())
		return false;
	--entry;
	recent_start_ = entry->first;
	recent_ = entry->second.bytes();
	return address - recent_start_ < recent_.size();
}

} // namespace c2::emu::pci
