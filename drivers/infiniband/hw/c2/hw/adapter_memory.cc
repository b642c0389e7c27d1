// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "hw/adapter_memory.h"

namespace c2::driver {
namespace {

constexpr u64 page_size = 4096;

struct CountedPages : c2_pages {
	Quota::Share share;
	u32 references = 1;
};

} // namespace

Result<> Pool::init(c2_host *host, unsigned bar, u64 offset, u64 size)
{
	pool_.reset(c2_pool_create(host, bar, offset, size));
	if (!pool_)
		return fail(C2_ENOMEM);
	return {};
}

Result<Pages> Pool::take(u64 size, Quota *quota, const Pool *overflow) const
{
	auto pages = TRY(make<CountedPages>());
	if (quota)
		pages->share = TRY(quota->take(round_up(size, page_size)));
	int code = c2_pool_alloc(pool_.get(), size, pages.get());
	if (code && overflow)
		code = c2_pool_alloc(overflow->pool_.get(), size, pages.get());
	TRY(result_of(code));
	return Pages(pages.release());
}

Result<> AdapterMemory::init(u64 heap_offset, u64 heap_size, u64 doorbells_size)
{
	const u64 reserve = heap_size / 8 / page_size * page_size;
	heap_size_ = heap_size;
	TRY(kernel_heap_.init(host_, bar::ram, heap_offset, reserve));
	TRY(shared_heap_.init(host_, bar::ram, heap_offset + reserve, heap_size - reserve));
	TRY(doorbells_.init(host_, bar::doorbells, 0, doorbells_size));
	kernel_doorbell_ = TRY(take_doorbell());
	return {};
}

Result<Pages> AdapterMemory::take_heap(u64 size, Quota *quota) const
{
	if (quota)
		return shared_heap_.take(size, quota);
	return kernel_heap_.take(size, nullptr, &shared_heap_);
}

void get_pages(c2_pages *pages)
{
	__atomic_add_fetch(&static_cast<CountedPages *>(pages)->references, 1, __ATOMIC_RELAXED);
}

void put_pages(c2_pages *pages)
{
	auto *counted = static_cast<CountedPages *>(pages);
	if (__atomic_sub_fetch(&counted->references, 1, __ATOMIC_ACQ_REL))
		return;
	c2_pool_free(counted);
	Delete{}(counted);
}

} // namespace c2::driver
