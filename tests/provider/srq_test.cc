// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Resizing a shared receive queue.
#include "fixture.h"

namespace c2::test {
namespace {

class SrqResize : public ProviderTest {
protected:
	// Returns how many the SRQ took.
	u32 fill()
	{
		const u64 first = next_id;
		while (post_receive(qp, next_id) == 0)
			next_id++;
		return u32(next_id - first);
	}

	Held<ibv_srq> srq = make_srq(4);
	Held<ibv_qp> qp = make_qp({.srq = srq.get()});
	u64 next_id = 0;
};

TEST_F(SrqResize, KeepsWhatIsPostedAndWhatHasCompleted)
{
	ASSERT_EQ(fill(), 4U);
	kernel.complete_receives(qp.get(), 3);
	ASSERT_EQ(resize(srq, 10), 0);
	EXPECT_EQ(fill(), 6U);
	kernel.complete_receives(qp.get());
	EXPECT_EQ(drain(cq), ids_from(0, 10));
}

TEST_F(SrqResize, ShrinksOnlyToWhatIsOutstanding)
{
	ASSERT_EQ(fill(), 4U);
	kernel.complete_receives(qp.get(), 2);
	EXPECT_EQ(resize(srq, 2), EINVAL) << "two completions are unread";
	EXPECT_EQ(drain(cq), ids_from(0, 2));
	ASSERT_EQ(resize(srq, 2), 0);
	EXPECT_EQ(fill(), 0U);
	kernel.complete_receives(qp.get());
	EXPECT_EQ(drain(cq), ids_from(2, 2));
	EXPECT_EQ(fill(), 2U);
}

TEST_F(SrqResize, AMappingThatFailsLeavesTheOldQueueInUse)
{
	ASSERT_EQ(post_receive(qp, next_id++), 0);
	kernel.mapping_error = ENOMEM;
	EXPECT_EQ(resize(srq, 10), ENOMEM);
	EXPECT_EQ(fill(), 3U);
	kernel.complete_receives(qp.get());
	EXPECT_EQ(drain(cq), ids_from(0, 4));
}

} // namespace
} // namespace c2::test
