/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// A shared receive queue.
#pragma once

#include "verbs/cq.h"
#include "verbs/pd.h"
#include "verbs/poster.h"

struct c2_srq {};

namespace c2::driver {

class Srq : public c2_srq, Immovable {
public:
	struct Xrc {
		const Pd &domain;
		const Cq &cq;
	};

	// `xrc` is null for a basic SRQ.
	static Result<Owned<Srq>> create(const Pd &pd, u32 max_wr, u32 max_sge, const Xrc *xrc,
					 void *owner);
	Srq(const Pd &pd, void *owner)
		: rnic_(pd.rnic()), pd_(pd), owner_(owner), bypassed_(pd.bypassed()),
		  poster_(rnic_.hardware())
	{
	}
	~Srq();

	const SrqHandle &handle() const { return hw_.handle; }
	void *owner() const { return owner_; }
	bool bypassed() const { return bypassed_; }
	u32 xrc_number() const { return xrc_number_.id(); } // 0 for a basic SRQ
	SharedReceiveQueue &queue() { return queue_; }
	c2_pages *describe(c2_queue_info &info) const;

	Result<c2_pages *> prepare_resize(u32 max_wr, c2_queue_info &info);
	// A null limit stays as it is.
	Result<> commit_resize(const u32 *limit);
	Result<> set_limit(u32 limit);
	Result<u32> limit();
	int post(const void *&list);

private:
	Result<> make_queue();

	Rnic &rnic_;
	const Pd &pd_;
	void *owner_;
	bool bypassed_;
	Quota::Share share_;
	IdTable<Srq>::Entry entry_;
	// A completion names an XRC SRQ where it otherwise names a QP, so both draw on one table.
	Quota::Share qp_share_;
	IdTable<Qp>::Entry xrc_number_;
	HwSrq hw_{};
	SrqRing next_ring_{}; // between the two steps of a resize
	// The poster and the queue are unused if a process posts by itself.
	Poster poster_;
	SharedReceiveQueue queue_;
};

} // namespace c2::driver
