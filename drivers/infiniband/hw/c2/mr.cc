// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Memory regions, memory windows and device memory.
#include <c2/send_queue.h>

#include "pd.h"
#include "stag.h"

using namespace c2;
using namespace c2::driver;

struct c2_dm {
	Quota::Share share;
	Pages pages;
	u64 length;
};

// A window is one too: to the driver, each is an STag.
struct c2_mr {
	Quota::Share share;
	// A fast region's list, which the adapter reads when it carries out the work request.
	DmaBuffer pages;
	u32 max_pages;
	u32 page_count;
	// Last, so that the adapter lets go before the rest is freed.
	Stag stag;
};

namespace {

Result<Owned<c2_mr>> new_region(const Pd &pd)
{
	auto mr = TRY(make<c2_mr>());
	mr->share = TRY(pd.adapter().regions.take(1));
	return mr;
}

Result<u32> flags_for(const Adapter &adapter, u32 access)
{
	if (adapter.extended())
		return memory_flags_for(access);
	if (access & C2_ACCESS_ZERO_BASED)
		return fail(C2_EOPNOTSUPP);
	// Programs ask for atomics out of habit. The card has only been seen with the bind flag on.
	return memory_flags_for((access & ~C2_ACCESS_REMOTE_ATOMIC) | C2_ACCESS_MW_BIND);
}

Result<Owned<c2_mr>> register_pinned(const Pd &pd, const c2_pinned &memory, u32 access)
{
	Adapter &adapter = pd.adapter();
	if (memory.length > adapter.properties().max_mr_size)
		return fail(C2_EINVAL);
	const u32 flags = TRY(flags_for(adapter, access));
	auto mr = TRY(new_region(pd));
	mr->stag = TRY(Stag::register_pinned(adapter, pd.id(), memory, flags));
	return mr;
}

// STag 0 serves for local access. No peer is ever given all of memory.
Result<Owned<c2_mr>> register_all(u32 access)
{
	if (access & ~C2_ACCESS_LOCAL_WRITE)
		return fail(C2_EOPNOTSUPP);
	return make<c2_mr>();
}

Result<Owned<c2_mr>> register_dm(const Pd &pd, const c2_dm &dm, u64 offset, u64 length, u32 access)
{
	if (!fits(offset, length, dm.length))
		return fail(C2_EINVAL);
	auto mr = TRY(new_region(pd));
	mr->stag = TRY(Stag::register_adapter_ram(pd.adapter(), pd.id(),
						  Device::window_offset(*dm.pages) + u32(offset),
						  length, memory_flags_for(access)));
	return mr;
}

Result<Owned<c2_mr>> allocate_fast(const Pd &pd, u32 max_pages)
{
	Adapter &adapter = pd.adapter();
	if (!adapter.extended())
		return fail(C2_EOPNOTSUPP);
	if (!max_pages || max_pages > adapter.properties().max_fast_pages)
		return fail(C2_EINVAL);
	auto mr = TRY(new_region(pd));
	mr->pages = TRY(DmaBuffer::allocate(adapter.host(), max_pages * sizeof(u64)));
	mr->max_pages = max_pages;
	mr->stag = TRY(Stag::allocate(adapter, pd.id(), StagKind::fast_region, max_pages));
	return mr;
}

Result<Owned<c2_mr>> allocate_window(const Pd &pd, u32 type)
{
	if (type != u32(StagKind::window_type1) && type != u32(StagKind::window_type2))
		return fail(C2_EINVAL);
	auto window = TRY(make<c2_mr>());
	window->stag = TRY(Stag::allocate(pd.adapter(), pd.id(), StagKind(type), 0));
	return window;
}

Result<Owned<c2_dm>> create_dm(Adapter &adapter, c2_context *context, u64 length, u32 log_alignment)
{
	constexpr u32 log_page_size = 12;
	if (!adapter.extended())
		return fail(C2_EOPNOTSUPP);
	if (!length || length > adapter.properties().max_dm_size || log_alignment > log_page_size)
		return fail(C2_EINVAL);
	auto dm = TRY(make<c2_dm>());
	dm->share = TRY(adapter.device_memory.take(round_up(length, 1 << log_page_size)));
	dm->pages = TRY(adapter.heap.take(length, quota_of(context)));
	dm->length = length;
	return dm;
}

} // namespace

int c2_mr_register(c2_pd *pd, const c2_pinned *memory, uint32_t access, c2_mr **mr)
{
	return hand_over(register_pinned(Pd::of(pd), *memory, access), mr);
}

int c2_mr_register_all(uint32_t access, c2_mr **mr)
{
	return hand_over(register_all(access), mr);
}

int c2_mr_register_dm(c2_pd *pd, c2_dm *dm, uint64_t offset, uint64_t length, uint32_t access,
		      c2_mr **mr)
{
	return hand_over(register_dm(Pd::of(pd), *dm, offset, length, access), mr);
}

int c2_mr_allocate_fast(c2_pd *pd, uint32_t max_pages, c2_mr **mr)
{
	return hand_over(allocate_fast(Pd::of(pd), max_pages), mr);
}

int c2_mr_allocate_window(c2_pd *pd, uint32_t type, c2_mr **mr)
{
	return hand_over(allocate_window(Pd::of(pd), type), mr);
}

int c2_mr_destroy(c2_mr *mr)
{
	const Result<> freed = mr->stag.try_deallocate();
	if (freed)
		Delete{}(mr);
	return code_of(freed);
}

int c2_mr_replace(c2_mr **mr, c2_mr *fresh)
{
	const Result<> swapped = fresh->stag.swap_with((*mr)->stag);
	Delete{}(swapped ? std::exchange(*mr, fresh) : fresh);
	return code_of(swapped);
}

uint32_t c2_mr_key(c2_mr *mr)
{
	return mr->stag.value();
}

void c2_mr_clear_pages(c2_mr *mr)
{
	mr->page_count = 0;
}

int c2_mr_add_page(c2_mr *mr, uint64_t address)
{
	if (mr->page_count == mr->max_pages)
		return -C2_ENOMEM;
	mr->pages.as<Be<u64>>()[mr->page_count++] = address;
	return 0;
}

void c2_mr_describe_pages(c2_mr *mr, c2_send_wr *wr)
{
	wr->fast.pages = mr->pages.bus();
	wr->fast.page_count = mr->page_count;
}

int c2_dm_create(c2_adapter *adapter, c2_context *context, uint64_t length, uint32_t log_alignment,
		 c2_dm **dm)
{
	return hand_over(create_dm(Adapter::of(adapter), context, length, log_alignment), dm);
}

void c2_dm_destroy(c2_dm *dm)
{
	Delete{}(dm);
}

c2_pages *c2_dm_pages(c2_dm *dm)
{
	return dm->pages.get();
}
