/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Owners of memory. Every allocation is visible, and can fail.
#pragma once

#include <memory>
#include <new>
#include <span>

#include "result.h"

namespace c2::driver {

// Others point at it, so it stays where it is.
class Pinned {
public:
	Pinned() = default;
	Pinned(const Pinned &) = delete;
	Pinned &operator=(const Pinned &) = delete;

protected:
	~Pinned() = default;
};

template <auto release>
struct Calling {
	template <typename T>
	void operator()(T *object) const
	{
		release(object);
	}
};

// Something of the shim's, which the given function lets go of.
template <typename T, auto release>
using Held = std::unique_ptr<T, Calling<release>>;

struct Delete {
	template <typename T>
	void operator()(T *object) const
	{
		object->~T();
		c2_free(object);
	}
};

template <typename T>
using Owned = std::unique_ptr<T, Delete>;

template <typename T, typename... Args>
Result<Owned<T>> make(Args &&...args)
{
	void *memory = c2_alloc(sizeof(T));
	if (!memory)
		return fail(C2_ENOMEM);
	return Owned<T>(new (memory) T(std::forward<Args>(args)...));
}

// Passes a new object to the shim, which gives it back to be destroyed.
template <typename T, typename Handle>
int hand_over(Result<Owned<T>> made, Handle **handle)
{
	if (made)
		*handle = made->release();
	return code_of(made);
}

struct Free {
	template <typename T>
	void operator()(T *elements) const
	{
		c2_free(static_cast<void *>(elements));
	}
};

template <typename T>
using Array = std::unique_ptr<T[], Free>;

// The elements start as zero bytes.
template <typename T>
	requires std::is_trivially_destructible_v<T>
Result<Array<T>> make_array(u32 count)
{
	void *memory = c2_alloc(std::size_t{larger(count, 1)} * sizeof(T));
	if (!memory)
		return fail(C2_ENOMEM);
	return Array<T>(static_cast<T *>(memory));
}

// Coherent memory that the adapter reaches by DMA.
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

// A limited amount, of which a Share holds a part.
class Quota : Pinned {
public:
	struct Refund {
		u64 amount;
		void operator()(Quota *quota) const
		{
			__atomic_fetch_add(&quota->left_, amount, __ATOMIC_RELAXED);
		}
	};
	using Share = std::unique_ptr<Quota, Refund>;

	void set(u64 total) { left_ = total; }

	Result<Share> take(u64 amount)
	{
		u64 left = __atomic_load_n(&left_, __ATOMIC_RELAXED);
		do {
			if (amount > left)
				return fail(C2_ENOMEM);
		} while (!__atomic_compare_exchange_n(&left_, &left, left - amount, true,
						      __ATOMIC_RELAXED, __ATOMIC_RELAXED));
		return Share(this, {amount});
	}

private:
	u64 left_ = 0;
};

} // namespace c2::driver
