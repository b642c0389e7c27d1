/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Owners of the coherent memory that the adapter reaches by DMA.
#pragma once

#include <bit>

#include "base/memory.h"

namespace c2::driver {

// Coherent memory in one piece.
class DmaBuffer {
public:
	static Result<DmaBuffer> allocate(c2_host *host, std::size_t size)
	{
		DmaBuffer buffer;
		TRY(result_of(c2_dma_alloc(host, size, &buffer.dma_)));
		buffer.host_ = host;
		return buffer;
	}

	DmaBuffer() = default;
	DmaBuffer(DmaBuffer &&other) noexcept
		: host_(std::exchange(other.host_, nullptr)), dma_(other.dma_)
	{
	}
	DmaBuffer &operator=(DmaBuffer other) noexcept
	{
		std::swap(host_, other.host_);
		std::swap(dma_, other.dma_);
		return *this;
	}
	~DmaBuffer()
	{
		if (host_)
			c2_dma_free(host_, &dma_);
	}

	template <typename T = u8>
	T *as() const
	{
		return static_cast<T *>(dma_.cpu);
	}
	u64 bus() const { return dma_.bus; }
	u64 bus_of(const void *part) const
	{
		return bus() + (static_cast<const u8 *>(part) - as());
	}

private:
	c2_host *host_ = nullptr;
	c2_dma dma_{};
};

// Coherent memory in equal chunks that need not be contiguous. Single pages can be had however
// fragmented the kernel's memory is, and a large block cannot.
class DmaChunks : Immovable {
public:
	// Stands in for a pointer. An object must not cross the end of a chunk.
	class Position {
	public:
		Position() = default;
		Position(const DmaChunks &chunks, std::size_t offset)
			: chunks_(&chunks), offset_(offset)
		{
		}

		Position operator+(std::size_t distance) const
		{
			return {*chunks_, offset_ + distance};
		}
		explicit operator u8 *() const
		{
			const c2_dma &chunk = chunks_->chunks()[offset_ >> chunks_->shift_];
			const std::size_t within =
				offset_ & ((std::size_t{1} << chunks_->shift_) - 1);
			return static_cast<u8 *>(chunk.cpu) + within;
		}

	private:
		const DmaChunks *chunks_ = nullptr;
		std::size_t offset_ = 0;
	};

	explicit DmaChunks(c2_host *host) : host_(host) {}
	~DmaChunks()
	{
		for (c2_dma &chunk : std::span(chunks_.get(), count_))
			c2_dma_free(host_, &chunk);
	}

	// `chunk_size` is a power of two, or is `size` for memory in one piece.
	Result<> allocate(std::size_t size, std::size_t chunk_size)
	{
		const u32 count = u32((size + chunk_size - 1) / chunk_size);
		shift_ = std::bit_width(chunk_size - 1);
		chunks_ = TRY(make_array<c2_dma>(count));
		for (; count_ < count; ++count_)
			TRY(result_of(c2_dma_alloc(host_, chunk_size, &chunks_[count_])));
		return {};
	}

	std::span<const c2_dma> chunks() const { return {chunks_.get(), count_}; }

private:
	c2_host *host_;
	Array<c2_dma> chunks_;
	u32 count_ = 0;
	u32 shift_ = 0;
};

} // namespace c2::driver
