/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The numbers by which the host names objects.
#pragma once

#include <memory>
#include <ranges>
#include <unordered_map>

#include <c2/types.h>

namespace c2::emu {

// Handles rotate, so that a stale one stays invalid for long, and are never 0.
template <typename Map>
u32 advance_to_unused(u32 &handle, const Map &taken)
{
	do
		++handle;
	while (handle == 0 || taken.contains(handle));
	return handle;
}

// Owns the objects of one kind, each under its handle().
template <typename T>
class ObjectTable {
public:
	explicit ObjectTable(u32 limit) : limit_(limit) {}

	std::size_t size() const { return objects_.size(); }
	bool full() const { return size() == limit_; }
	auto all() const { return std::views::values(objects_); }

	T *find(u32 handle) const
	{
		const auto entry = objects_.find(handle);
		return entry == objects_.end() ? nullptr : entry->second.get();
	}

	T &add(std::unique_ptr<T> object)
	{
		T &added = *object;
		objects_.emplace(added.handle(), std::move(object));
		return added;
	}

	void erase(u32 handle) { objects_.erase(handle); }

private:
	u32 limit_;
	std::unordered_map<u32, std::unique_ptr<T>> objects_;
};

} // namespace c2::emu
