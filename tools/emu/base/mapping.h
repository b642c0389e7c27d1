/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#pragma once

#include <span>
#include <sys/mman.h>
#include <utility>

#include <c2/types.h>

namespace c2::emu {

// A shared mapping of a file. It is empty if mmap() failed, and errno says why.
class Mapping {
public:
	Mapping(int fd, u64 offset, u64 size, int protection)
	{
		void *start = mmap(nullptr, size, protection, MAP_SHARED, fd, off_t(offset));
		if (start != MAP_FAILED)
			bytes_ = {static_cast<u8 *>(start), size};
	}
	Mapping(Mapping &&other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
	Mapping &operator=(Mapping &&other) noexcept
	{
		std::swap(bytes_, other.bytes_);
		return *this;
	}
	~Mapping()
	{
		if (!bytes_.empty())
			munmap(bytes_.data(), bytes_.size());
	}

	std::span<u8> bytes() const { return bytes_; }

private:
	std::span<u8> bytes_;
};

} // namespace c2::emu
