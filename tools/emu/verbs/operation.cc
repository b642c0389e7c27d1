// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "verbs/operation.h"

namespace c2::emu {
namespace {

constexpr auto operations = [] {
	using enum Access;
	using enum Operation::Trait;
	using Id = WorkId;
	// Linux's amso1100 driver knows only the first of a Send's four ids in a completion
	// (adapter.md, section 7).
	// clang-format off
	return std::to_array<Operation>({
	// id                 local access remote access  traits                classic completion
	{Id::send,            local_read,  {},            receive},
	{Id::send_invalidate, local_read,  {},            receive | invalidate, Id::send},
	{Id::send_solicited,  local_read,  {},            receive | solicited,  Id::send},
	{Id::send_solicited_invalidate,
	                      local_read,  {},            receive | solicited
	                                                  | invalidate,         Id::send},
	{Id::send_immediate,  local_read,  {},            receive | immediate},
	{Id::write,           local_read,  remote_write},
	{Id::write_immediate, local_read,  remote_write,  receive | immediate},
	{Id::read,            local_write, remote_read,   response},
	{Id::read_invalidate, local_write, remote_read,   response | invalidate},
	{Id::compare_swap,    local_write, remote_atomic, response},
	{Id::fetch_add,       local_write, remote_atomic, response},
	{Id::flush,           local_read,  remote_flush,  response | placement},
	{Id::atomic_write,    local_read,  remote_write,  response | placement},
	{Id::bind,            {},          {},            after_sends},
	{Id::fast_register,   {},          {}},
	{Id::invalidate,      {},          {},            after_sends},
	});
	// clang-format on
}();

constexpr auto operations_by_id = [] {
	std::array<const Operation *, 256> index{};
	for (const Operation &operation : operations)
		index[u8(operation.id)] = &operation;
	return index;
}();

} // namespace

const Operation *find_operation(WorkId id)
{
	return operations_by_id[u8(id)];
}

} // namespace c2::emu
