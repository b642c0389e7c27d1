/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Owners of memory. Every allocation is visible, and can fail.
#pragma once

#include <memory>
#include <new>
#include <span>

#include "base/result.h"

namespace c2::driver {

// The base of a class whose objects others point at.
class Immovable {
public:
	Immovable() = default;
	Immovable(const Immovable &) = delete;
	Immovable &operator=(const Immovable &) = delete;

protected:
	~Immovable() = default;
};

template <auto release>
struct ReleaseWith {
	template <typename T>
	void operator()(T *object) const
	{
		release(object);
	}
};

// A reference to one of the shim's objects, which `release` drops.
template <typename T, auto release>
using Held = std::unique_ptr<T, ReleaseWith<release>>;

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
	return Owned<T>(::new (memory) T(std::forward<Args>(args)...));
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

} // namespace c2::driver
