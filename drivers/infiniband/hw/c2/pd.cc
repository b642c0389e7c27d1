// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "pd.h"

namespace c2::driver {
namespace {

Result<Owned<c2_context>> create_context(Adapter &adapter)
{
	auto context = TRY(make<c2_context>());
	if (adapter.extended())
		context->doorbell = TRY(adapter.doorbells.take(doorbell_page::size));
	context->heap.set(adapter.heap.context_limit());
	return context;
}

} // namespace

Result<Owned<Pd>> Pd::create(Adapter &adapter, c2_context *context)
{
	auto pd = TRY(make<Pd>(adapter, context));
	TRY(adapter.pds.reserve(pd->entry_));
	return pd;
}

u32 Pd::doorbell_page() const
{
	const Pages &pages = context_ ? context_->doorbell : adapter_.kernel_doorbell;
	return u32(pages->offset / doorbell_page::size);
}

} // namespace c2::driver

using namespace c2::driver;

int c2_context_create(c2_adapter *adapter, c2_context **context)
{
	return hand_over(create_context(Adapter::of(adapter)), context);
}

void c2_context_destroy(c2_context *context)
{
	Delete{}(context);
}

c2_pages *c2_context_doorbell(c2_context *context)
{
	return context->doorbell.get();
}

int c2_pd_create(c2_adapter *adapter, c2_context *context, c2_pd **pd)
{
	return hand_over(Pd::create(Adapter::of(adapter), context), pd);
}

void c2_pd_destroy(c2_pd *pd)
{
	Delete{}(&Pd::of(pd));
}
