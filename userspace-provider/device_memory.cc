// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Device memory: a part of the adapter's RAM, mapped.
#include <c2/io_memory.h>

#include "support.h"

namespace c2::provider {
namespace {

struct DeviceMemory : VerbsObject<DeviceMemory, c2_dm_base> {
	Mapping mapping;
	std::size_t length = 0;

	// Only from the start of a word, as on other adapters, so that a program that works here
	// works there.
	bool allows(u64 offset, std::size_t count) const
	{
		return fits(offset, count, length) && offset % sizeof(u32) == 0;
	}
};

int copy_to(ibv_dm *dm, uint64_t offset, const void *from, size_t count)
{
	const DeviceMemory &memory = DeviceMemory::of(dm);
	if (!memory.allows(offset, count))
		return c2_with_errno(EINVAL);
	IoMemory(&memory.mapping[offset]).write(from, count);
	full_barrier();
	return 0;
}

int copy_from(void *to, ibv_dm *dm, uint64_t offset, size_t count)
{
	const DeviceMemory &memory = DeviceMemory::of(dm);
	if (!memory.allows(offset, count))
		return c2_with_errno(EINVAL);
	IoMemory(&memory.mapping[offset]).read(to, count);
	return 0;
}

Result<Owned<DeviceMemory>> allocate(ibv_context *context, const ibv_alloc_dm_attr &attr)
{
	if (attr.comp_mask)
		return std::unexpected(EINVAL);
	auto memory = make<DeviceMemory>();
	c2_abi_mapping mapping = {};
	if (const int error =
		    memory ? c2_cmd_alloc_dm(context, &attr, memory.get(), &mapping) : ENOMEM)
		return std::unexpected(error);
	memory->mapping = map(context, mapping);
	if (!memory->mapping) {
		const int error = errno;
		c2_cmd_free_dm(memory.get());
		return std::unexpected(error);
	}
	memory->length = attr.length;
	memory->dm.memcpy_to_dm = copy_to;
	memory->dm.memcpy_from_dm = copy_from;
	return memory;
}

} // namespace
} // namespace c2::provider

using namespace c2::provider;

ibv_dm *c2_alloc_dm(ibv_context *context, ibv_alloc_dm_attr *attr)
{
	return release_to_verbs<ibv_dm>(allocate(context, *attr));
}

int c2_free_dm(ibv_dm *dm)
{
	DeviceMemory &memory = DeviceMemory::of(dm);
	return finish_destroy(memory, c2_cmd_free_dm(&memory));
}
