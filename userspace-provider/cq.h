/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// A completion queue in the process's own memory.
#pragma once

#include "context.h"
#include "domain.h"

namespace c2::provider {

class Cq : public Behind<Cq, c2_cq_base> {
public:
	// A work queue that completes here. The members form a ring.
	struct Member {
		QpQueues *qp;
		WorkQueue *queue;
		u32 opcode;
		Member *previous = this;
		Member *next = this;
	};

	static Result<Owned<Cq>> create(ibv_context *verbs, const ibv_cq_init_attr_ex &attr);
	explicit Cq(Context &context) : context_(context) {}

	int resize(u32 entries);
	int poll(int count, ibv_wc *array);
	void arm(bool solicited_only) { queue_.arm(solicited_only); }

	void join(Member &member);
	// Only from within forget().
	static void leave(Member &member);

	// Strikes out a QP's completions, and calls `then` before anyone polls again.
	template <typename Then>
	void forget(QpQueues &qp, Then &&then)
	{
		const std::scoped_lock guard(lock_);
		queue_.forget(qp);
		then();
	}

private:
	struct FreeRing {
		Domain *allocator; // null for our own pages
		std::size_t size;
		void operator()(void *memory) const;
	};
	using RingMemory = std::unique_ptr<void, FreeRing>;

	RingMemory allocate_ring(u32 entries) const;
	void use_ring(RingMemory memory, u32 entries);
	bool next(c2_wc &wc)
	{
		return queue_.poll(wc, [this](u32 number) { return context_.find_qp(number); }) ||
		       (!context_.alive() && next_abandoned(wc));
	}
	[[gnu::noinline]] bool next_abandoned(c2_wc &wc);
	int next_current();
	void install_extended_polling();

	Context &context_;
	Use<Domain> domain_;
	Mapping index_block_;

	Lock lock_; // for the rest
	RingMemory memory_;
	CompletionQueue queue_;
	Member members_{};
	c2_wc current_{}; // of the extended interface
};

} // namespace c2::provider
