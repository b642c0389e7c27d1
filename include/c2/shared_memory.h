/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Access to memory that the other side reads and writes at the same time.
//
// The ordering rules, for host and adapter alike:
//  - A producer fills a slot, then publish()es the index. A consumer observe()s the index, then
//    reads the slot, and publish()es its own index when it has finished with the slot.
//  - A side that goes to sleep sets a flag (armed, doorbell wanted), calls full_barrier() and looks
//    at the queue once more. A side that adds work publishes it, calls full_barrier() and looks at
//    the flag. One of the two is sure to see the other.
//  - Whatever will be checked is first copied out, with snapshot().
//
// The barriers order against a device, and not only between CPUs. On arm64 those are other ones.
#pragma once

#include <c2/types.h>

namespace c2 {

inline void compiler_barrier()
{
	asm volatile("" ::: "memory");
}

// Keeps later accesses behind earlier reads.
inline void acquire_barrier()
{
#ifdef __aarch64__
	asm volatile("dmb oshld" ::: "memory");
#else
	compiler_barrier();
#endif
}

// Keeps later writes behind earlier accesses.
inline void release_barrier()
{
#ifdef __aarch64__
	asm volatile("dmb osh" ::: "memory");
#else
	compiler_barrier();
#endif
}

inline void full_barrier()
{
#ifdef __x86_64__
	// Not the compiler's locked instruction: QEMU drops the lock prefix on a lone vCPU.
	asm volatile("mfence" ::: "memory");
#elif defined(__aarch64__)
	asm volatile("dsb sy" ::: "memory");
#else
#error "c2 knows the barriers of x86-64 and arm64 only"
#endif
}

// A naturally aligned big-endian word, always accessed whole.
template <typename T>
class SharedWord {
public:
	T observe() const
	{
		const T raw = __atomic_load_n(&raw_, __ATOMIC_ACQUIRE);
		acquire_barrier();
		return swap(raw);
	}

	void publish(T value)
	{
		release_barrier();
		__atomic_store_n(&raw_, swap(value), __ATOMIC_RELEASE);
	}

private:
	static T swap(T value)
	{
		return std::endian::native == std::endian::big ? value : std::byteswap(value);
	}

	T raw_;
};

template <typename T>
T snapshot(const void *shared)
{
	T copy;
	__builtin_memcpy(&copy, shared, sizeof copy);
	// Keeps the compiler from reading the original again in place of the copy.
	compiler_barrier();
	return copy;
}

} // namespace c2
