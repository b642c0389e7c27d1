/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The destinations that datagrams can be sent to.
#pragma once

#include <c2/extension.h>

#include "verbs/handles.h"
#include "verbs/result.h"

namespace c2::emu {

struct AddressHandle {
	u32 pd;
	Path path;
};

class AddressHandleTable {
public:
	explicit AddressHandleTable(u32 capacity) : capacity_(capacity) {}

	std::size_t size() const { return entries_.size(); }

	const AddressHandle *find(u32 handle) const
	{
		const auto entry = entries_.find(handle);
		return entry == entries_.end() ? nullptr : &entry->second;
	}

	Result<u32> create(const AddressHandle &address)
	{
		if (size() == capacity_)
			return refuse(Status::out_of_resources);
		const u32 handle = advance_to_unused(last_handle_, entries_);
		entries_[handle] = address;
		return handle;
	}

	Result<> destroy(u32 handle)
	{
		if (!entries_.erase(handle))
			return refuse(Status::bad_address_handle);
		return {};
	}

private:
	u32 capacity_;
	std::unordered_map<u32, AddressHandle> entries_;
	u32 last_handle_ = 0;
};

} // namespace c2::emu
