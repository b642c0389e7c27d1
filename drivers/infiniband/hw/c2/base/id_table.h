/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Gives objects the small numbers by which the adapter and processes know them. Neither ever sees
// a pointer.
#pragma once

#include "base/lock.h"

namespace c2::driver {

template <typename T>
class IdTable : Immovable {
public:
	// A reserved id. It names nothing until it is published.
	class Entry : Immovable {
	public:
		~Entry() { withdraw(); }

		u32 id() const { return id_; }
		void publish(T &object) { table_->slots_.lock()->of(id_).object = &object; }

		void withdraw()
		{
			if (!table_)
				return;
			const auto slots = table_->slots_.lock();
			slots->of(id_) = {};
			--slots->used;
			table_ = nullptr;
		}

	private:
		friend IdTable;

		IdTable *table_ = nullptr;
		u32 id_ = 0;
	};

	// Ids rotate through [first, limit), so that a stale one stays unused for long. Those in
	// use differ modulo the capacity. The rotation begins `offset` ids after `first`.
	Result<> init(u32 capacity, u32 first, u32 limit, u32 offset = 0)
	{
		Array<Slot> array = TRY(make_array<Slot>(capacity));
		*slots_.lock() = {.array = std::move(array),
				  .capacity = capacity,
				  .first_id = first,
				  .id_limit = limit,
				  .next_id = first + offset % (limit - first)};
		return {};
	}

	Result<> reserve(Entry &entry)
	{
		const auto slots = slots_.lock();
		if (slots->used == slots->capacity)
			return fail(C2_ENOMEM);
		u32 id = slots->rotate();
		while (slots->of(id).reserved)
			id = slots->rotate();
		slots->of(id) = {nullptr, id, true};
		++slots->used;
		entry.table_ = this;
		entry.id_ = id;
		return {};
	}

	// Calls `use` with the object or null. The entry cannot be withdrawn meanwhile.
	template <typename Use>
	auto with(u64 id, Use &&use)
	{
		const auto slots = slots_.lock();
		const Slot *slot = slots->capacity ? &slots->of(u32(id)) : nullptr;
		return use(slot && slot->id == id ? slot->object : nullptr);
	}

	// find() and for_each() are for tables whose entries are withdrawn under the control mutex.
	T *find(const ControlGuard &, u64 id)
	{
		return with(id, [](T *object) { return object; });
	}

	template <typename Use>
	void for_each(const ControlGuard &, Use &&use)
	{
		const auto next = [this](u32 &index) { return slots_.lock()->next_object(index); };
		for (u32 index = 0; T *object = next(index);)
			use(*object);
	}

private:
	struct Slot {
		T *object;
		u32 id;
		bool reserved;
	};

	struct Slots {
		Array<Slot> array;
		u32 capacity;
		u32 used;
		u32 first_id;
		u32 id_limit;
		u32 next_id;

		Slot &of(u32 id) { return array[id % capacity]; }
		// Moves the index past the object that it returns.
		T *next_object(u32 &index)
		{
			while (index < capacity)
				if (T *object = array[index++].object)
					return object;
			return nullptr;
		}
		u32 rotate()
		{
			const u32 id = next_id;
			next_id = id + 1 == id_limit ? first_id : id + 1;
			return id;
		}
	};

	Locked<Slots, SpinLock<C2_LOCK_TABLE>> slots_;
};

} // namespace c2::driver
