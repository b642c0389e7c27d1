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
	auto pd = TRY(make<Pd>(rnic, context));
	TRY(rnic.pds().reserve(pd->entry_));
	return pd;
}

PdParams Pd::params() const
{
	const c2_pages *kernel_doorbell = rnic_.hardware().memory().kernel_doorbell();
	return {.id = id(),
		.privileged = !context_,
		.heap_quota = Context::heap_quota(context_),
		.doorbell = context_ ? context_->doorbell() : kernel_doorbell};
}

} // namespace c2::driver
