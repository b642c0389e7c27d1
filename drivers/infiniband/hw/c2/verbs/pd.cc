// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "verbs/pd.h"

namespace c2::driver {

Result<Owned<Context>> Context::create(Rnic &rnic)
{
	const AdapterMemory &memory = rnic.hardware().memory();
	auto context = TRY(make<Context>(rnic));
	if (context->bypasses())
		context->doorbell_ = TRY(memory.take_doorbell());
	context->heap_.set(memory.heap_per_context());
	return context;
}

Result<Owned<Pd>> Pd::create(Rnic &rnic, Context *context)
{
	return create(rnic, context, Context::heap_quota(context));
}

Result<Owned<Pd>> Pd::create_xrc_domain(Rnic &rnic)
{
	return create(rnic, nullptr, &rnic.process_quotas().xrc_heap);
}

Result<Owned<Pd>> Pd::create(Rnic &rnic, Context *context, Quota *heap)
{
	auto pd = TRY(make<Pd>(rnic, context, heap));
	pd->share_ = TRY(pd->charge(&ProcessQuotas::pds));
	TRY(rnic.pds().reserve(pd->entry_));
	return pd;
}

PdParams Pd::params() const
{
	const c2_pages *kernel_doorbell = rnic_.hardware().memory().kernel_doorbell();
	return {.id = id(),
		.privileged = is_kernels(),
		.heap_quota = heap_,
		.doorbell = context_ ? context_->doorbell() : kernel_doorbell};
}

} // namespace c2::driver
