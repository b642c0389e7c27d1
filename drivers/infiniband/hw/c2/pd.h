/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Contexts and protection domains. The adapter hears of neither: it only compares their numbers.
#pragma once

#include "adapter.h"

struct c2_context {
	c2::driver::Pages doorbell;
	c2::driver::Quota heap;
};

struct c2_pd {};

namespace c2::driver {

inline Quota *quota_of(c2_context *context)
{
	return context ? &context->heap : nullptr;
}

class Pd : public c2_pd, Pinned {
public:
	static Result<Owned<Pd>> create(Adapter &adapter, c2_context *context);
	static Pd &of(c2_pd *handle) { return *static_cast<Pd *>(handle); }
	Pd(Adapter &adapter, c2_context *context) : adapter_(adapter), context_(context) {}

	Adapter &adapter() const { return adapter_; }
	u32 id() const { return entry_.id(); }

	// Whether a process posts to this PD's queues itself.
	bool bypasses() const { return context_ && context_->doorbell; }
	// STag 0 reaches all of memory, so only the kernel's queues have it.
	u32 privilege() const { return context_ ? 0 : qp_flag::stag_zero; }
	u32 doorbell_page() const;
	Result<Pages> take_heap(u64 size) const
	{
		return adapter_.heap.take(size, quota_of(context_));
	}

private:
	Adapter &adapter_;
	c2_context *context_;
	IdTable<Pd>::Entry entry_;
};

} // namespace c2::driver
