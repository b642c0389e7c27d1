// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Verbs that fail: each leaves its error in errno, and nothing behind.
#include "fixture.h"

namespace c2::test {
namespace {

using FailingVerb = ProviderTest;

// The error that a verb returns, provided that it is in errno too.
int error_of(const std::function<int()> &verb)
{
	errno = ENOSPC;
	const int returned = verb();
	return returned == errno ? returned : -errno;
}

TEST_F(FailingVerb, ADomainInUseIsBusy)
{
	const auto dealloc = [&] { return c2_dealloc_pd(pd.get()); };
	Held<ibv_qp> qp = make_qp();
	EXPECT_EQ(error_of(dealloc), EBUSY);
	qp.reset();
	Held<ibv_srq> srq = make_srq(1);
	EXPECT_EQ(error_of(dealloc), EBUSY);
	srq.reset();

	ibv_td_init_attr thread_attr{};
	const Held<ibv_td> td(c2_alloc_td(kernel.context(), &thread_attr));
	ibv_parent_domain_init_attr attr = {.pd = pd.get(), .td = td.get()};
	const Held<ibv_pd> parent(c2_alloc_parent_domain(kernel.context(), &attr));
	EXPECT_EQ(error_of(dealloc), EBUSY);
	EXPECT_EQ(error_of([&] { return c2_dealloc_td(td.get()); }), EBUSY);
}

TEST_F(FailingVerb, TheProvidersOwnRefusalsSetErrno)
{
	const Held<ibv_srq> srq = make_srq(0);
	const Held<ibv_qp> qp = make_qp({.depth = 0, .srq = srq.get()});
	ibv_alloc_dm_attr dm_attr = {.length = 8};
	const Held<ibv_dm> dm(c2_alloc_dm(kernel.context(), &dm_attr));
	std::array<u8, 12> bytes{};
	ibv_recv_wr receive{};
	ibv_recv_wr *bad = nullptr;
	ibv_mw window = {.type = IBV_MW_TYPE_1};
	ibv_mw_bind bind = {.bind_info = {.mw_access_flags = IBV_ACCESS_ZERO_BASED}};
	ibv_poll_cq_attr poll = {.comp_mask = 1};
	ibv_values_ex values = {.comp_mask = ~0U};

	EXPECT_EQ(error_of([&] { return post_send(qp, 0); }), ENOMEM);
	EXPECT_EQ(error_of([&] { return post_receive(qp, 0); }), ENOMEM);
	EXPECT_EQ(error_of([&] { return c2_post_recv(qp.get(), &receive, &bad); }), EINVAL);
	EXPECT_EQ(error_of([&] { return c2_bind_mw(qp.get(), &window, &bind); }), EINVAL);
	EXPECT_EQ(error_of([&] { return c2_resize_cq(cq.get(), 0); }), EINVAL);
	EXPECT_EQ(error_of([&] { return ibv_start_poll(extended_cq(cq), &poll); }), EINVAL);
	EXPECT_EQ(error_of([&] { return c2_query_rt_values(kernel.context(), &values); }), EINVAL);
	EXPECT_EQ(error_of([&] { return ibv_memcpy_to_dm(dm.get(), 0, bytes.data(), 12); }),
		  EINVAL);
	EXPECT_EQ(error_of([&] { return ibv_memcpy_from_dm(bytes.data(), dm.get(), 0, 12); }),
		  EINVAL);
	ibv_wr_start(extended_qp(qp));
	add_send(qp, 0);
	EXPECT_EQ(error_of([&] { return ibv_wr_complete(extended_qp(qp)); }), ENOMEM);
}

// libibverbs refuses some commands itself, without setting errno.
TEST_F(FailingVerb, ARefusedCommandSetsErrnoAndKeepsTheObject)
{
	const Held<ibv_srq> srq = make_srq(1);
	const Held<ibv_qp> qp = make_qp();
	const std::vector<std::function<int()>> verbs = {
		[&] { return reset(qp); },
		[&] { return c2_resize_cq(cq.get(), 1); },
		[&] { return c2_destroy_qp(qp.get()); },
		[&] { return c2_destroy_srq(srq.get()); },
		[&] { return c2_destroy_cq(cq.get()); },
	};
	for (const auto &verb : verbs) {
		kernel.command_error = EIO;
		EXPECT_EQ(error_of(verb), EIO);
	}
	ASSERT_EQ(post_send(qp, 1), 0);
	kernel.complete_sends(qp.get());
	EXPECT_EQ(drain(cq), Ids{1});
}

// The fake kernel looks for leaks when it ends.
TEST_F(FailingVerb, ACreationThatFailsLeavesNothing)
{
	ibv_alloc_dm_attr dm_attr = {.length = 8};
	const std::vector<std::function<bool()>> creations = {
		[&] { return make_cq(1) != nullptr; },
		[&] { return make_srq(1) != nullptr; },
		[&] { return make_qp() != nullptr; },
		[&] { return c2_alloc_dm(kernel.context(), &dm_attr) != nullptr; },
	};
	for (const auto &create : creations) {
		for (std::atomic<int> *error : {&kernel.command_error, &kernel.mapping_error}) {
			*error = EAGAIN;
			errno = 0;
			EXPECT_FALSE(create());
			EXPECT_EQ(errno, EAGAIN);
		}
	}
}

} // namespace
} // namespace c2::test
