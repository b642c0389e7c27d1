/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Locks. Their order, outermost first:
//
//   mutexes:   control or network, requests
//   spinlocks: line, notify, poll, post, doorbell, table; transmit nests with none
#pragma once

#include "memory.h"

namespace c2::driver {

class SpinLock : Pinned {
public:
	explicit SpinLock(c2_lock_class lock_class) { c2_spinlock_init(&sync_, lock_class); }

	class [[nodiscard]] Guard : Pinned {
	public:
		explicit Guard(SpinLock &lock) : lock_(lock), state_(c2_spinlock_lock(&lock.sync_))
		{
		}
		~Guard() { c2_spinlock_unlock(&lock_.sync_, state_); }

	private:
		SpinLock &lock_;
		unsigned long state_;
	};

private:
	c2_sync sync_;
};

class Mutex : Pinned {
public:
	explicit Mutex(c2_lock_class lock_class) { c2_mutex_init(&sync_, lock_class); }

	// A function that takes one of these must be called with the mutex held.
	class [[nodiscard]] Guard : Pinned {
	public:
		explicit Guard(Mutex &mutex) : mutex_(mutex) { c2_mutex_lock(&mutex.sync_); }
		~Guard() { c2_mutex_unlock(&mutex_.sync_); }

	private:
		Mutex &mutex_;
	};

private:
	c2_sync sync_;
};

class Signal : Pinned {
public:
	Signal() { c2_signal_init(&sync_); }
	void raise() { c2_signal_raise(&sync_); }
	void wait(unsigned milliseconds) { c2_signal_wait(&sync_, milliseconds); }

private:
	c2_sync sync_;
};

// A value that is read without the lock under which it is written.
template <typename T>
class Atomic {
public:
	T load() const { return __atomic_load_n(&value_, __ATOMIC_ACQUIRE); }
	void store(T value) { __atomic_store_n(&value_, value, __ATOMIC_RELEASE); }
	T exchange(T value) { return __atomic_exchange_n(&value_, value, __ATOMIC_ACQ_REL); }

private:
	T value_{};
};

} // namespace c2::driver
