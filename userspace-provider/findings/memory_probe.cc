// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "findings/memory_probe.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <fcntl.h>
#include <linux/capability.h>
#include <string_view>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

namespace c2::provider {
namespace {

// Of an entry of /proc/self/pagemap (Linux's Documentation/admin-guide/mm/pagemap.rst).
constexpr u64 page_is_present = u64{1} << 63;
constexpr u64 frame_mask = (u64{1} << 55) - 1;
// This keeps a region's frames within 8 MiB.
constexpr u64 most_frames = 1 << 20;

bool copy_own_memory(u64 from, std::span<char> to)
{
	const iovec local = {to.data(), to.size()};
	const iovec remote = {reinterpret_cast<void *>(from), to.size()};
	return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == ssize_t(to.size());
}

// The number after a name in /proc/self/status, or 0.
u64 status_field(std::string_view name, int base)
{
	FILE *status = std::fopen("/proc/self/status", "re");
	if (!status)
		return 0;
	u64 value = 0;
	for (std::array<char, 256> line; std::fgets(line.data(), line.size(), status);)
		if (std::string_view(line.data()).starts_with(name))
			value = std::strtoull(&line[name.size()], nullptr, base);
	std::fclose(status);
	return value;
}

} // namespace

// With MS_ASYNC, msync() does nothing but look for holes.
bool is_mapped(const Range &range)
{
	const u64 offset = range.start % getpagesize();
	void *first_page = reinterpret_cast<void *>(range.start - offset);
	return msync(first_page, range.length + offset, MS_ASYNC) == 0 || errno != ENOMEM;
}

u64 pinned_memory()
{
	return status_field("VmPin:", 10) * 1024;
}

bool may_exceed_lock_limit()
{
	return status_field("CapEff:", 16) & u64{1} << CAP_IPC_LOCK;
}

MemoryProbe::MemoryProbe()
	: page_size_(getpagesize()), page_map_(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC))
{
}

MemoryProbe::~MemoryProbe()
{
	if (page_map_ >= 0)
		close(page_map_);
}

// A page that is not present gets frame 0.
bool MemoryProbe::read_frames(u64 first_page, std::span<u64> frames) const
{
	if (pread(page_map_, frames.data(), frames.size_bytes(), off_t(first_page * sizeof(u64))) !=
	    ssize_t(frames.size_bytes()))
		return false;
	for (u64 &entry : frames)
		entry = entry & page_is_present ? entry & frame_mask : 0;
	return true;
}

PinnedFrames MemoryProbe::frames_of(const Range &range) const
{
	PinnedFrames pinned = {range.start / page_size_};
	const u64 count = round_up(range.end(), page_size_) / page_size_ - pinned.first_page;
	u64 first = 0;
	if (!range.length || count > most_frames || !read_frames(pinned.first_page, {&first, 1}) ||
	    !first)
		return {};
	pinned.frames.resize(count);
	return read_frames(pinned.first_page, pinned.frames) ? pinned : PinnedFrames();
}

// A page of a file may be absent only until it is next touched.
bool MemoryProbe::is_replaced(u64 page, u64 pinned_frame) const
{
	char byte;
	u64 frame = 0;
	return pinned_frame && copy_own_memory(page * page_size_, {&byte, 1}) &&
	       read_frames(page, {&frame, 1}) && frame && frame != pinned_frame;
}

MemoryProbe::Mapped MemoryProbe::compare(const Range &range, const PinnedFrames &pinned) const
{
	const auto by_mapping = [&](Mapped if_mapped) {
		return is_mapped(range) ? if_mapped : Mapped::not_at_all;
	};
	if (pinned.frames.empty())
		return by_mapping(Mapped::as_pinned);

	std::array<u64, 512> batch;
	const u64 end = round_up(range.end(), page_size_) / page_size_;
	for (u64 page = range.start / page_size_; page < end;) {
		const auto frames = std::span(batch).first(smaller(end - page, batch.size()));
		if (!read_frames(page, frames))
			break;
		for (const u64 frame : frames) {
			const u64 expected = pinned.frames[page - pinned.first_page];
			if (frame != expected)
				return by_mapping(is_replaced(page, expected)
							  ? Mapped::to_other_pages
							  : Mapped::as_pinned);
			page++;
		}
	}
	return Mapped::as_pinned;
}

std::optional<u64> MemoryProbe::digest(const Range &range, u64 seed)
{
	for (u64 done = 0; done < range.length; done += copy_.size()) {
		const auto piece =
			std::span(copy_).first(smaller(range.length - done, copy_.size()));
		if (!copy_own_memory(range.start + done, piece))
			return {};
		seed = seed * 31 + std::hash<std::string_view>()({piece.data(), piece.size()});
	}
	return seed;
}

} // namespace c2::provider
