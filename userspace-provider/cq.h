/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// A completion queue in the process's own memory.
#pragma once

#include "context.h"
#include "domain.h"

namespace c2::provider {

class Cq : public Behind<Cq, c2_cq_base> {
public:
	static Result<Owned<Cq>> create(ibv_context *verbs, const ibv_cq_init_attr_ex &attr);
	explicit Cq(Context &context) : context_(context) {}

	int resize(u32 entries);
	int poll(int count, ibv_wc *array);
	void arm(bool solicited_only) { queue_.arm(solicited_only); }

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
		return queue_.poll(wc, [this](u32 number) { return context_.find_qp(number); });
	}
	int next_current();
	void install_extended_polling();

	Context &context_;
	Use<Domain> domain_;
	Mapping index_block_;

	Lock lock_; // for the rest
	RingMemory memory_;
	CompletionQueue queue_;
	c2_wc current_{}; // of the extended interface
};

} // namespace c2::provider
