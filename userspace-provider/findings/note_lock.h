/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Lets one thread at a time write a note to a doorbell page, among all the processes that share the
// page through fork(). The lock lies in memory that they share too, and outlasts a holder's death.
#pragma once

#include "support.h"

namespace c2::provider {

class NoteLock {
public:
	// Returns an errno.
	int open()
	{
		void *memory = mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE,
				    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
		if (memory == MAP_FAILED)
			return errno;
		memory_ = {static_cast<u8 *>(memory), {sizeof(Shared), true}};
		pthread_mutexattr_t attributes;
		pthread_mutexattr_init(&attributes);
		pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
		pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
		const int error = pthread_mutex_init(&shared().mutex, &attributes);
		pthread_mutexattr_destroy(&attributes);
		return error;
	}

	void lock()
	{
		if (pthread_mutex_lock(&shared().mutex) != EOWNERDEAD)
			return;
		// The adapter skips the unfinished note, which may have been the one to name the
		// writer.
		shared().writer = -1;
		pthread_mutex_consistent(&shared().mutex);
	}
	void unlock() { pthread_mutex_unlock(&shared().mutex); }

	// These need the lock. The first returns whether the last writer was another process.
	bool change_writer(pid_t process)
	{
		const pid_t last = std::exchange(shared().writer, process);
		shared().has_several_writers |= last && last != process;
		return last != process;
	}
	bool has_several_writers() const { return shared().has_several_writers; }

private:
	struct Shared {
		pthread_mutex_t mutex;
		pid_t writer;
		bool has_several_writers;
	};

	Shared &shared() const { return *reinterpret_cast<Shared *>(memory_.get()); }

	Mapping memory_;
};

} // namespace c2::provider
