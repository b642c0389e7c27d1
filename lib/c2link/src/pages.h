// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Memory for registering. It is not from the heap, so it starts as zeros and holds nothing of an
// earlier channel's, and a Write that comes after its release can reach no later owner.
#pragma once

#include <c2link/base.h>

#include <sys/mman.h>

namespace c2link::detail {

class Pages {
public:
	explicit Pages(size_t size)
		: start_(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			      -1, 0)),
		  size_(size)
	{
		if (start_ == MAP_FAILED)
			throw Error(Reason::no_resources,
				    "cannot allocate " + std::to_string(size) + " bytes");
	}
	Pages(const Pages &) = delete;
	Pages &operator=(const Pages &) = delete;
	~Pages() { munmap(start_, size_); }

	std::span<std::byte> bytes() const { return {static_cast<std::byte *>(start_), size_}; }

private:
	void *start_;
	size_t size_;
};

} // namespace c2link::detail
