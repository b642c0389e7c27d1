// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "pci/guest_memory.h"

#include <sys/stat.h>

namespace c2::emu::pci {
namespace {

// 8 GiB in single pages.
constexpr std::size_t max_ranges = std::size_t{1} << 21;

} // namespace

std::error_code GuestMemory::map(vfio::Area range, const Fd &file, u64 file_offset, bool writable)
{
	const auto whole = map_whole(file);
	if (!whole)
		return whole.error();
	const std::span<u8> bytes = (*whole)->bytes();
	if (!range.size || !fits(range.offset, range.size, ~u64{0}) ||
	    !fits(file_offset, range.size, bytes.size()))
		return make_error_code(std::errc::invalid_argument);

	const auto next = ranges_.lower_bound(range.offset);
	if (look_up(range.offset) ||
	    (next != ranges_.end() && next->first - range.offset < range.size))
		return make_error_code(std::errc::file_exists);
	if (ranges_.size() == max_ranges)
		return make_error_code(std::errc::no_space_on_device);
	ranges_.emplace(range.offset,
			Range{{bytes.subspan(file_offset, range.size), writable}, *whole});
	return {};
}

std::expected<std::shared_ptr<Mapping>, std::error_code> GuestMemory::map_whole(const Fd &file)
{
	struct stat status = {};
	if (fstat(file.get(), &status) < 0)
		return std::unexpected(last_error());
	std::erase_if(files_, [](const auto &entry) { return entry.second.expired(); });
	std::weak_ptr<Mapping> &known = files_[{status.st_dev, status.st_ino}];
	// Touching a mapping beyond the end of its file would kill the process.
	if (auto mapping = known.lock();
	    mapping && off_t(mapping->bytes().size()) == status.st_size)
		return mapping;

	auto mapping =
		std::make_shared<Mapping>(file.get(), 0, status.st_size, PROT_READ | PROT_WRITE);
	if (mapping->bytes().empty())
		return std::unexpected(last_error());
	madvise(mapping->bytes().data(), mapping->bytes().size(), MADV_DONTDUMP);
	known = mapping;
	return mapping;
}

void GuestMemory::unmap(vfio::Area range)
{
	recent_ = {};
	auto entry = ranges_.lower_bound(range.offset);
	while (entry != ranges_.end() &&
	       fits(entry->first - range.offset, entry->second.view.bytes.size(), range.size))
		entry = ranges_.erase(entry);
}

bool GuestMemory::look_up(u64 address)
{
	auto entry = ranges_.upper_bound(address);
	if (entry == ranges_.begin())
		return false;
	--entry;
	recent_start_ = entry->first;
	recent_ = entry->second.view;
	return address - recent_start_ < recent_.bytes.size();
}

} // namespace c2::emu::pci
