/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// A queue pair: qp.cc makes and ends it, qp_state.cc changes its state, qp_post.cc posts to it.
#pragma once

#include "connection.h"
#include "cq.h"
#include "list.h"
#include "srq.h"

struct c2_qp {};

namespace c2::driver {

class Qp : public c2_qp, Pinned {
public:
	static Result<Owned<Qp>> create(const Pd &pd, const c2_qp_init &init, void *owner);
	static Qp &of(c2_qp *handle) { return *static_cast<Qp *>(handle); }
	Qp(const Pd &pd, const c2_qp_init &init, void *owner);
	~Qp() { retire(); }
	void retire();

	u32 handle() const { return object_.handle(); }
	void *owner() const { return queues_.owner; }
	c2_pages *describe(c2_qp_info &info) const;
	// Null unless the driver posts to this QP and it completes on that CQ.
	QpQueues *queues_on(const Cq &cq);

	Result<> modify(const c2_qp_attr &attr, u32 mask);
	c2_qp_attr query();
	Result<> attach(const IpAddress &address);
	Result<> detach(const IpAddress &address);

	// Fails unless the QP is ready for one.
	Result<Connection *> new_connection(const Mutex::Guard &control);
	void handle_event(const Mutex::Guard &control, const Message &message);
	// For when the adapter has died.
	void abandon(const Mutex::Guard &control);

	int post_send(const void *&list);
	int post_receive(const void *&list);

private:
	// A multicast group. To Linux, each LID under which it is attached is an attachment.
	struct Group {
		IpAddress address;
		u32 attachments;
	};

	Result<> create_classic(const Pd &pd);
	Result<> create_extended(const Pd &pd);
	Result<> take_queues(u32 sq_block, u32 rq_block);

	Group *find_group(const IpAddress &address);

	c2_qp_state state() const;
	bool is_unused();
	Result<> modify_managed(const Mutex::Guard &control, c2_qp_state from, c2_qp_state to,
				u32 mask);
	Result<> modify_direct(const c2_qp_attr &attr, c2_qp_state from, c2_qp_state to, u32 mask);
	Result<> request_state(QpState state);
	Result<> stop(const Mutex::Guard &control);
	Result<> reset(const Mutex::Guard &control);
	void remember(const c2_qp_attr &attr, u32 mask);
	void connection_closed(const Mutex::Guard &control);
	void orphan_queues();

	Adapter &adapter_;
	Cq &send_cq_;
	Cq &receive_cq_;
	Srq *srq_;
	QpType type_;
	bool signal_all_;
	bool bypassed_;
	IdTable<Qp>::Entry entry_;
	c2_qp_info info_{};
	Pages pages_; // both queues, on an extended adapter
	AdapterObject<request::QpDestroy> object_;

	// Under the control mutex.
	Connection connection_;
	c2_qp_attr attributes_{};
	List<Group> groups_;
	bool paired_ = false; // connected by GID
	bool failed_ = false; // where the adapter does not show the state
	bool doomed_ = false; // the same, between an error event and the close that follows it
	bool retired_ = false;

	// Unless a process posts itself.
	QpQueues queues_;
	PostingEnd send_end_;
	PostingEnd receive_end_;
	Cq::Orphans send_orphans_{queues_, queues_.send, C2_WC_SEND};
	Cq::Orphans receive_orphans_{queues_, queues_.receive, C2_WC_RECV};
};

} // namespace c2::driver
