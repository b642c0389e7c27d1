/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Limits on what a device or a process may use.
#pragma once

#include "base/memory.h"

namespace c2::driver {

// A limited amount, of which a Share holds a part.
class Quota : Immovable {
public:
	struct Refund {
		u64 amount;
		void operator()(Quota *quota) const
		{
			__atomic_fetch_add(&quota->left_, amount, __ATOMIC_RELAXED);
		}
	};
	using Share = std::unique_ptr<Quota, Refund>;

	void set(u64 total) { left_ = total; }

	Result<Share> take(u64 amount)
	{
		u64 left = __atomic_load_n(&left_, __ATOMIC_RELAXED);
		do {
			if (amount > left)
				return fail(C2_ENOMEM);
		} while (!__atomic_compare_exchange_n(&left_, &left, left - amount, true,
						      __ATOMIC_RELAXED, __ATOMIC_RELAXED));
		return Share(this, {amount});
	}

private:
	u64 left_ = 0;
};

} // namespace c2::driver
