// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// c2emu's --limit: how it is written, and that the driver holds to it.
#include "end.h"

namespace c2::test {
namespace {

TEST(UserLimits, AreTakenAsPeopleTypeThem)
{
	emu::UserLimits limits;
	for (const char *setting : {"MAX-SGE = 2", "atomics=off", "max_qp=1"})
		EXPECT_TRUE(limits.lower(setting)) << setting;
	EXPECT_EQ((std::array{limits.max_sge, limits.atomics, limits.max_qp}),
		  (std::array{2U, 0U, 1U}));
}

TEST(UserLimits, NameWhatIsWrongWithASetting)
{
	for (const auto &[setting, complaint] :
	     {std::pair("max_sge", "of the form"), std::pair("sges=2", "choose from max_sge,"),
	      std::pair("max_sge=17", "from 1 to 16"), std::pair("max_sge=0", "from 1 to 16"),
	      std::pair("max_sge=2x", "from 1 to 16"), std::pair("max_sge=", "from 1 to 16"),
	      std::pair("max_ah=31745", "from 1 to 31744")}) {
		const auto lowered = emu::UserLimits().lower(setting);
		ASSERT_FALSE(lowered) << setting;
		EXPECT_TRUE(lowered.error().contains(complaint)) << lowered.error();
	}
}

// The parameter says whether the port is RoCE.
struct SmallAdapter : testing::TestWithParam<bool> {
	void SetUp() override
	{
		ASSERT_EQ(host.probe(), 0);
		ASSERT_EQ(end.create(32, 4096), 0);
	}

	int try_qp(void (*edit)(c2_qp_init &))
	{
		c2_qp_init init = {end.cq, end.cq, nullptr, C2_QPT_RC, true, 8, 2, 16, 8, 2};
		edit(init);
		c2_qp *qp = nullptr;
		const int error = c2_qp_create(end.pd, &init, nullptr, &qp);
		if (!error)
			c2_qp_destroy(qp);
		return error;
	}

	c2_host host{true,
		     1,
		     GetParam(),
		     {.max_sge = 2,
		      .max_inline_data = 16,
		      .max_qp_wr = 8,
		      .max_cqe = 32,
		      .max_qp = 2,
		      .max_mr = 1,
		      .max_mw = 0,
		      .atomics = 0}};
	End end{host};
};
INSTANTIATE_TEST_SUITE_P(, SmallAdapter, testing::Bool());

TEST_P(SmallAdapter, RefusesAQpBeyondItsLimits)
{
	EXPECT_EQ(try_qp([](c2_qp_init &) {}), 0);
	EXPECT_EQ(try_qp([](c2_qp_init &init) { ++init.max_send_wr; }), -C2_EINVAL);
	EXPECT_EQ(try_qp([](c2_qp_init &init) { ++init.max_receive_sge; }), -C2_EINVAL);
	EXPECT_EQ(try_qp([](c2_qp_init &init) { ++init.max_inline; }), -C2_EINVAL);

	c2_qp_info info;
	c2_qp_describe(end.qp, &info);
	EXPECT_EQ(info.max_inline, 16) << "though the slot has room for more";
}

TEST_P(SmallAdapter, CountsObjects)
{
	c2_mr *reserved = nullptr, *mr = nullptr;
	ASSERT_EQ(c2_mr_allocate_fast(end.pd, 1, &reserved), 0);
	EXPECT_EQ(c2_mr_allocate_fast(end.pd, 1, &mr), -C2_ENOMEM);
	c2_mr_destroy(reserved);
	EXPECT_EQ(c2_mr_allocate_window(end.pd, 1, &mr), -C2_ENOMEM);
}

TEST_P(SmallAdapter, StillTakesTheGsiQpOfARocePort)
{
	const int error = try_qp([](c2_qp_init &init) {
		init.type = C2_QPT_GSI;
		init.max_receive_wr = 512;
	});
	EXPECT_EQ(error, GetParam() ? 0 : -C2_EOPNOTSUPP);
}

} // namespace
} // namespace c2::test
