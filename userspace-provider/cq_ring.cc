// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The memory of a CQ: allocating, resizing and growing its ring.
//
// A ring is pinned, so it counts against the process's limit on locked memory. Where the whole ring
// does not fit, the CQ starts with one page and grows as work queues join it. It overruns no sooner
// for that, because each unread completion keeps a slot of its work queue occupied.
#include <algorithm>

#include "cq.h"

namespace c2::provider {
namespace {

constexpr std::size_t page_size = 4096;
// What a parent domain's allocator is told that the memory is for.
constexpr u64 cq_resource = 1;
// The head takes the room of one entry, and one slot always stays empty.
constexpr u32 entries_in_one_page = page_size / sizeof(Completion) - 2;

} // namespace

Cq::RingMemory Cq::allocate_ring(u32 entries) const
{
	const std::size_t size = round_up(cq_memory_size(entries + 1), page_size);
	Domain *allocator = domain_ && domain_->allocator.alloc ? domain_.get() : nullptr;
	void *memory = IBV_ALLOCATOR_USE_DEFAULT;
	if (allocator)
		memory = allocator->allocator.alloc(allocator, allocator->allocator.pd_context,
						    size, page_size, cq_resource);
	if (memory != IBV_ALLOCATOR_USE_DEFAULT)
		return {memory, {allocator, size}};

	memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory != MAP_FAILED && ibv_dontfork_range(memory, size)) {
		munmap(memory, size);
		memory = MAP_FAILED;
	}
	return {memory == MAP_FAILED ? nullptr : memory, {nullptr, size}};
}

void Cq::FreeRing::operator()(void *memory) const
{
	if (allocator) {
		allocator->allocator.free(allocator, allocator->allocator.pd_context, memory,
					  cq_resource);
		return;
	}
	// After ibv_fork_init(), a child may lack the ring and have other memory there.
	if (origin.is_inherited())
		return;
	ibv_dofork_range(memory, size);
	munmap(memory, size);
}

void Cq::use_ring(RingMemory memory, u32 entries)
{
	memory_ = std::move(memory);
	queue_ = CompletionQueue(static_cast<u8 *>(memory_.get()), entries + 1,
				 reinterpret_cast<IndexBlock *>(index_block_.get()), true);
}

int Cq::create_in_kernel(ibv_context *verbs, const ibv_cq_init_attr_ex &attr)
{
	int error = create_with_ring(verbs, attr, attr.cqe);
	if (error == ENOMEM && attr.cqe > entries_in_one_page)
		error = create_with_ring(verbs, attr, entries_in_one_page);
	checked_.entries = entries_ = attr.cqe;
	cq.cqe = int(entries_);
	return error;
}

int Cq::create_with_ring(ibv_context *verbs, ibv_cq_init_attr_ex attr, u32 ring_entries)
{
	RingMemory memory = allocate_ring(ring_entries);
	if (!memory)
		return ENOMEM;
	attr.cqe = ring_entries;
	c2_abi_cq_resp response;
	if (const int error = c2_cmd_create_cq(verbs, &attr, memory.get(), this, &response))
		return error;
	index_block_ = map(verbs, response.index_block);
	if (!index_block_) {
		const int error = errno;
		c2_cmd_destroy_cq(&cq);
		return error;
	}
	use_ring(std::move(memory), ring_entries);
	return 0;
}

// Needs `lock_`. The adapter copies the unread entries.
int Cq::replace_ring(u32 ring_entries)
{
	RingMemory memory = allocate_ring(ring_entries);
	if (!memory)
		return ENOMEM;
	// libibverbs stores the ring's size in `cqe`, where the program must find the CQ's.
	ibv_cq scratch = {.context = cq.context, .handle = cq.handle};
	const int error = c2_cmd_resize_cq(&scratch, int(ring_entries), memory.get());
	if (!error)
		use_ring(std::move(memory), ring_entries);
	return error;
}

// Needs both `lock_` and `members_lock_`. Makes the ring large enough for a CQ of `entries`.
int Cq::grow_for(Demand demand, u32 entries)
{
	const u32 present = queue_.capacity();
	refused_growth_ = 0;
	if (present >= entries)
		return 0;

	// An SRQ may be resized, so it counts as one of the greatest depth.
	ibv_device_attr device{};
	if (const int error = demand.srqs ? ibv_query_device(cq.context, &device) : 0)
		return error;
	const u64 most_unread = demand.requests + demand.srqs * u64(device.max_srq_wr);
	const u32 needed = u32(std::min<u64>(most_unread, entries));
	if (present >= needed)
		return 0;

	// Doubling saves most of the resizes, where there is room for it.
	const u32 doubled = std::min(2 * present, entries);
	if (doubled > needed && replace_ring(doubled) == 0)
		return 0;
	const int error = replace_ring(needed);
	if (error == ENOMEM)
		refused_growth_ = cq_memory_size(needed + 1);
	return error;
}

int Cq::resize(u32 entries)
{
	if (!entries || entries > context_.max_cqe())
		return EINVAL;
	const std::lock_guard guard(lock_);
	const std::lock_guard members_guard(members_lock_);
	int error = replace_ring(entries);
	// Without its lock, a CQ cannot grow while it is being polled.
	if (error == ENOMEM && entries > queue_.capacity() && !lock_.is_elided())
		error = grow_for(demand_, entries);
	if (error)
		return error;
	checked_.entries = entries_ = entries;
	cq.cqe = int(entries);
	return 0;
}

} // namespace c2::provider
