/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The host's memory, as the adapter reaches it by bus address.
#pragma once

#include <c2/shared_memory.h>

#include "base/bytes.h"

namespace c2::emu {

// What the adapter does to the host's memory.
enum class Dma : u8 { read, write };

class DmaSpace {
public:
	// The host's memory from a bus address on, as far as it is contiguous here. Empty if DMA to
	// that address is not possible. It is valid for the current event only.
	virtual std::span<u8> memory_from(u64 address, Dma direction) = 0;

	bool locate(u64 address, u64 length, Dma direction, Scatter &out)
	{
		while (length) {
			const std::span<u8> memory = memory_from(address, direction);
			if (memory.empty())
				return false;
			const u64 part = smaller<u64>(memory.size(), length);
			out.add(memory.data(), part);
			address += part;
			length -= part;
		}
		return true;
	}

	bool read(u64 address, std::span<u8> to)
	{
		Scatter place;
		if (!locate(address, to.size(), Dma::read, place))
			return false;
		place.copy_out(to.data(), 0, to.size());
		return true;
	}

	bool write(u64 address, ByteView from)
	{
		Scatter place;
		if (!locate(address, from.size(), Dma::write, place))
			return false;
		place.fill(from.data());
		return true;
	}

	// Writes a word with one store. Nothing is written if it is misaligned or not mapped.
	template <typename T>
	void publish(u64 address, T value)
	{
		const std::span<u8> memory = memory_from(address, Dma::write);
		if (memory.size() >= sizeof(T) &&
		    reinterpret_cast<std::uintptr_t>(memory.data()) % sizeof(T) == 0)
			reinterpret_cast<SharedWord<T> *>(memory.data())->publish(value);
	}

protected:
	~DmaSpace() = default;
};

} // namespace c2::emu
