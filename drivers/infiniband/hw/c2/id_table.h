/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Gives objects the small numbers by which the adapter and processes know them. Neither ever sees
// a pointer.
#pragma once

#include "lock.h"

namespace c2::driver {

template <typename T>
class IdTable : Pinned {
public:
	// An id that is taken. It names nothing until it is published.
	class Entry : Pinned {
	public:
		~Entry() { withdraw(); }

		u32 id() const { return id_; }

		void publish(T &object)
		{
			const SpinLock::Guard guard(table_->lock_);
			table_->slot(id_).object = &object;
		}

		void withdraw()
		{
			if (IdTable *table = std::exchange(table_, nullptr)) {
				const SpinLock::Guard guard(table->lock_);
				table->slot(id_) = {};
				--table->count_;
			}
		}

	private:
		friend IdTable;

		IdTable *table_ = nullptr;
		u32 id_ = 0;
	};

	// Ids rotate through [first, limit), so that a stale one stays unused for long. Those in
	// use differ modulo the capacity.
	Result<> init(u32 capacity, u32 first, u32 limit)
	{
		slots_ = TRY(make_array<Slot>(capacity));
		capacity_ = capacity;
		first_ = next_ = first;
		limit_ = limit;
		return {};
	}

	// Before the first id is reserved.
	void skip(u32 count) { next_ = first_ + count % (limit_ - first_); }

	Result<> reserve(Entry &entry)
	{
		const SpinLock::Guard guard(lock_);
		if (count_ == capacity_)
			return fail(C2_ENOMEM);
		do {
			entry.id_ = next_;
			next_ = next_ + 1 == limit_ ? first_ : next_ + 1;
		} while (slot(entry.id_).taken);
		slot(entry.id_) = {nullptr, entry.id_, true};
		++count_;
		entry.table_ = this;
		return {};
	}

	// Calls `use` with the object or null. The entry cannot be withdrawn meanwhile.
	template <typename Use>
	auto with(u64 id, Use &&use)
	{
		const SpinLock::Guard guard(lock_);
		const Slot *found = capacity_ ? &slot(u32(id)) : nullptr;
		return use(found && found->id == id ? found->object : nullptr);
	}

	// These two are for tables whose entries are withdrawn under the mutex.
	T *find(const Mutex::Guard &, u64 id)
	{
		return with(id, [](T *object) { return object; });
	}

	template <typename Use>
	void for_each(const Mutex::Guard &, Use &&use)
	{
		for (u32 index = 0; index < capacity_; ++index) {
			T *object = nullptr;
			{
				const SpinLock::Guard guard(lock_);
				object = slots_[index].object;
			}
			if (object)
				use(*object);
		}
	}

private:
	struct Slot {
		T *object;
		u32 id;
		bool taken;
	};

	Slot &slot(u32 id) { return slots_[id % capacity_]; }

	SpinLock lock_{C2_LOCK_TABLE};
	Array<Slot> slots_;
	u32 capacity_ = 0;
	u32 count_ = 0;
	u32 first_ = 0;
	u32 limit_ = 0;
	u32 next_ = 0;
};

} // namespace c2::driver
