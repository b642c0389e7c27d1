// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "findings/memory_probe.h"

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fcntl.h>
#include <linux/capability.h>
#include <string_view>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

namespace c2::provider {
namespace {

// Of an entry of /proc/self/pagemap (Linux's Documentation/admin-guide/mm/pagemap.rst).
constexpr u64 page_is_present = u64{1} << 63;
constexpr u64 frame_mask = (u64{1} << 55) - 1;
// This keeps a region's frames within 8 MiB.
constexpr u64 most_frames = 1 << 20;

// rt_sigprocmask() reads its mask before it refuses a wrong operation, and so is the cheapest
// system call that tells. Like any read, it brings in a page that is absent.
bool is_readable(u64 page_start)
{
	constexpr int no_operation = -1;
	return syscall(SYS_rt_sigprocmask, no_operation, page_start, nullptr, _NSIG / 8) < 0 &&
	       errno == EINVAL;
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

MemoryProbe::MemoryProbe() : page_size_(getpagesize())
{
	open_page_map();
}

// An inherited descriptor stays open, since a daemon may have closed it and used its number again.
void MemoryProbe::open_page_map()
{
	const int saved_errno = errno;
	page_map_ = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
	errno = saved_errno;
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
	u64 frame = 0;
	return pinned_frame && is_readable(page * page_size_) && read_frames(page, {&frame, 1}) &&
	       frame && frame != pinned_frame;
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

Result<u64> MemoryProbe::digest(const Range &range, u64 seed)
{
	// The process's own id would not do once its first thread has ended.
	const pid_t thread = gettid();
	for (u64 start = range.start; start < range.end(); start += copy_.size()) {
		const std::size_t size = smaller(range.end() - start, copy_.size());
		const iovec to = {copy_.data(), size};
		const iovec from = {reinterpret_cast<void *>(start), size};
		const ssize_t copied = process_vm_readv(thread, &to, 1, &from, 1, 0);
		if (copied != ssize_t(size))
			return std::unexpected(copied < 0 ? errno : EFAULT);
		seed = seed * 31 + std::hash<std::string_view>()({copy_.data(), size});
	}
	return seed;
}

} // namespace c2::provider
