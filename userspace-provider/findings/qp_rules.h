/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// InfiniBand's rules for ibv_modify_qp() (volume 1, 11.2.5.2), for findings alone. The kernel
// decides whether a call succeeds.
#pragma once

#include "context.h"

namespace c2::provider {

// The state that the adapter shows in a QP's index block.
ibv_qp_state shown_state(const QpQueues &queues);

// `by_cm` says that rdma_cm has connected the QP, on an iWARP port.
Cause why_not_modified(const ibv_qp &qp, ibv_qp_state from, bool by_cm, const ibv_qp_attr &attr,
		       u32 mask, int error);

// Follows a QP of an iWARP port under the check option, and reports what would fail on RoCE.
class RoceRules {
public:
	RoceRules(Notes &notes, const ibv_qp &qp) : notes_(notes), qp_(qp) {}

	// The adapter needs a change's attributes before the change, since it then connects.
	void modifying(const ibv_qp_attr &attr, u32 mask);
	void not_modified(u32 mask);
	// These two follow a verb that has succeeded.
	void modified(ibv_qp_state from, const ibv_qp_attr &attr, u32 mask);
	void receive_posted(u64 wr_id);

private:
	// A call of ibv_modify_qp().
	struct Change {
		ibv_qp_state from;
		ibv_qp_state to;
		u32 mask;
	};

	void judge(const Change &change);
	bool is_paired(u32 mask) const { return has_path_ || mask & IBV_QP_AV; }

	Notes &notes_;
	const ibv_qp &qp_;
	// A new QP is in INIT on iWARP, but would be in RESET on RoCE.
	std::atomic<bool> is_new_ = true;

	Lock lock_;
	bool has_path_ = false;
	// The first change with the mask that rdma_cm uses on iWARP. It is the program's own
	// mistake only if the QP is later connected by GID.
	std::optional<Change> maybe_by_cm_;
	PairingAttributes pairing_{};
};

} // namespace c2::provider
