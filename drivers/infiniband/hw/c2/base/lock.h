/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Locks, and the data that they wrap. The order of the classes is in shim.h.
#pragma once

#include "base/memory.h"

namespace c2::driver {

// Keeps interrupts off while it is held.
template <c2_lock_class lock_class>
class SpinLock : Immovable {
public:
	SpinLock() { c2_spinlock_init(&sync_, lock_class); }

	class [[nodiscard]] Guard : Immovable {
	public:
		explicit Guard(SpinLock &lock) : lock_(lock), flags_(c2_spinlock_lock(&lock.sync_))
		{
		}
		~Guard() { c2_spinlock_unlock(&lock_.sync_, flags_); }

	private:
		SpinLock &lock_;
		unsigned long flags_;
	};

private:
	c2_sync sync_;
};

template <c2_lock_class lock_class>
class Mutex : Immovable {
public:
	Mutex() { c2_mutex_init(&sync_, lock_class); }

	class [[nodiscard]] Guard : Immovable {
	public:
		explicit Guard(Mutex &mutex) : mutex_(mutex) { c2_mutex_lock(&mutex.sync_); }
		~Guard() { c2_mutex_unlock(&mutex_.sync_); }

	private:
		Mutex &mutex_;
	};

private:
	c2_sync sync_;
};

// The control mutex is held while an asynchronous event is handled, and to take an object out of
// its table. A function that needs it takes the guard as an argument.
using ControlMutex = Mutex<C2_LOCK_CONTROL>;
using ControlGuard = ControlMutex::Guard;

// A value that the control mutex covers. That mutex spans many objects, so it cannot contain them.
template <typename T>
class UnderControl : Immovable {
public:
	T &get(const ControlGuard &) { return value_; }

private:
	T value_{};
};

// A value that is reached through its lock.
template <typename T, typename Lock>
class Locked : Immovable {
public:
	class [[nodiscard]] Access : Immovable {
	public:
		explicit Access(Locked &locked) : guard_(locked.lock_), value_(locked.value_) {}

		T *operator->() const { return &value_; }
		T &operator*() const { return value_; }

	private:
		typename Lock::Guard guard_;
		T &value_;
	};

	Access lock() { return Access(*this); }
	// For an object that nobody shares yet, and for operations that say they need no lock.
	T &unlocked() { return value_; }

private:
	Lock lock_;
	T value_{};
};

// Wakes a thread that waits for an interrupt.
class Signal : Immovable {
public:
	Signal() { c2_signal_init(&sync_); }
	void raise() { c2_signal_raise(&sync_); }
	void wait(unsigned milliseconds) { c2_signal_wait(&sync_, milliseconds); }

private:
	c2_sync sync_;
};

// A value that is read without a lock.
template <typename T>
class Atomic {
public:
	T load() const { return __atomic_load_n(&value_, __ATOMIC_ACQUIRE); }
	void store(T value) { __atomic_store_n(&value_, value, __ATOMIC_RELEASE); }
	T exchange(T value) { return __atomic_exchange_n(&value_, value, __ATOMIC_ACQ_REL); }
	bool compare_exchange(T expected, T value)
	{
		return __atomic_compare_exchange_n(&value_, &expected, value, false,
						   __ATOMIC_RELEASE, __ATOMIC_RELAXED);
	}

private:
	T value_{};
};

} // namespace c2::driver
