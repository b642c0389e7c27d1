// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "pages.h"

#include <c2/pci.h>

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

Result<> Heap::init(c2_host *host, u64 offset, u64 size)
{
	const u64 reserve = size / 8 / page_size * page_size;
	size_ = size;
	TRY(kernel_reserve_.init(host, bar::ram, offset, reserve));
	return shared_.init(host, bar::ram, offset + reserve, size - reserve);
}

Result<Pages> Heap::take(u64 size, Quota *quota) const
{
	return quota ? shared_.take(size, quota) : kernel_reserve_.take(size, nullptr, &shared_);
}

} // namespace c2::driver

using namespace c2::driver;

void c2_pages_get(c2_pages *pages)
{
	__atomic_add_fetch(&static_cast<CountedPages *>(pages)->references, 1, __ATOMIC_RELAXED);
}

void c2_pages_put(c2_pages *pages)
{
	auto *counted = static_cast<CountedPages *>(pages);
	if (__atomic_sub_fetch(&counted->references, 1, __ATOMIC_ACQ_REL))
		return;
	c2_pool_free(counted);
	Delete{}(counted);
}
