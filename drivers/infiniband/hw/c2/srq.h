/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// A shared receive queue.
#pragma once

#include "pd.h"
#include "posting.h"

struct c2_srq {};

namespace c2::driver {

class Srq : public c2_srq, Pinned {
public:
	static Result<Owned<Srq>> create(const Pd &pd, u32 max_wr, u32 max_sge, void *owner);
	static Srq &of(c2_srq *handle) { return *static_cast<Srq *>(handle); }
	Srq(const Pd &pd, void *owner)
		: adapter_(pd.adapter()), pd_(pd), owner_(owner), bypassed_(pd.bypasses())
	{
	}
	~Srq();

	u32 handle() const { return object_.handle(); }
	void *owner() const { return owner_; }
	bool bypassed() const { return bypassed_; }
	SharedReceiveQueue &queue() { return queue_; }
	c2_pages *describe(c2_queue_info &info) const;

	Result<c2_pages *> prepare_resize(u32 max_wr, c2_queue_info &info);
	Result<> commit_resize(u32 limit);
	Result<u32> exchange_limit(u32 limit);
	int post(const void *&list);

private:
	Result<> create_in_adapter();

	Adapter &adapter_;
	const Pd &pd_;
	void *owner_;
	bool bypassed_;
	IdTable<Srq>::Entry entry_;
	c2_queue_info info_{};
	Pages pages_;
	// Between the two steps of a resize.
	c2_queue_info next_info_{};
	Pages next_pages_;
	AdapterObject<extended::SrqDestroy> object_;
	PostingEnd end_;
	SharedReceiveQueue queue_;
};

} // namespace c2::driver
