// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The findings and the trace of QPs on an iWARP port.
#include "findings.h"
#include "two_ends.h"

namespace c2::test {
namespace {

class IwarpFindings : public TwoEnds {
protected:
	// Connects by GID, after the notes that a provider would send under --check.
	void pair(End &end, const End &peer, const PairingAttributes &noted = {})
	{
		write_pairing_note(end, noted);
		c2_qp_attr attr = {.state = C2_QPS_RTR, .dest_qp = peer.number(), .rnr_retry = 7};
		attr.path.source[15] = attr.path.destination[15] = 1;
		ASSERT_EQ(c2_qp_modify(end.qp, &attr, C2_QP_STATE | C2_QP_AV | C2_QP_DEST_QPN), 0);
		attr.state = C2_QPS_RTS;
		ASSERT_EQ(c2_qp_modify(end.qp, &attr, C2_QP_STATE | C2_QP_RNR_RETRY), 0);
	}

	// The kernel's QPs have the first doorbell page.
	void write_pairing_note(const End &end, const PairingAttributes &attributes)
	{
		const struct {
			Note note;
			PairingAttributes attributes;
		} whole = {{.type = NoteType::pairing_attributes, .qp = end.number()}, attributes};
		for (u32 offset = 0; offset < sizeof whole; offset += 8)
			host.device.write(bar::doorbells, doorbell_page::note_data,
					  emu::bytes_of(whole).subspan(offset, 8));
		host.device.write(bar::doorbells, doorbell_page::note_end,
				  emu::bytes_of(Le<u32>(sizeof whole)));
	}

	int access(u32 opcode, u64 address)
	{
		return a->post({.opcode = opcode, .address = address, .key = c2_mr_key(b->mr)},
			       a->sge(64));
	}

	[[nodiscard]] bool comes_to(const Kinds &kinds)
	{
		return host.run_until([&] { return kinds_of(host.device) == kinds; });
	}

	static constexpr u64 near_end = End::base + region_size - 4;
};

TEST_P(IwarpFindings, AWriteThatHasCompletedIsStillNamed)
{
	connect();
	ASSERT_EQ(access(C2_WR_RDMA_WRITE, End::base), 0);
	ASSERT_EQ(access(C2_WR_RDMA_WRITE, near_end), 0);
	ASSERT_TRUE(host.run_until([&] { return findings_of(host.device).size() == 2; }));
	const Json findings = findings_of(host.device);
	EXPECT_EQ(findings[0]["kind"], "remote-bounds");
	EXPECT_TRUE(says(findings[0], "ends 60 bytes past"));
	EXPECT_TRUE(says(findings[1], "Write of 64 bytes: remote access error"));
	EXPECT_TRUE(are_joined(findings[1], findings[0])) << findings;
}

TEST_P(IwarpFindings, AReadFailsWithThePeersCause)
{
	pair(*a, *b);
	pair(*b, *a);
	ASSERT_EQ(a->post({.opcode = C2_WR_RDMA_READ, .address = End::base, .key = 0x1234},
			  a->sge(8)),
		  0);
	const FindingKind cause = cause_of(a->completion());
	const Json findings = findings_of(host.device);
	ASSERT_EQ(findings.size(), 2) << findings;
	EXPECT_EQ(findings[0]["kind"], emu::name_of(cause));
	EXPECT_NE(cause, FindingKind::remote_access);
	EXPECT_TRUE(are_joined(findings[1], findings[0])) << findings;
}

TEST_P(IwarpFindings, AConnectSaysWhyItFailed)
{
	call(7001);
	EXPECT_TRUE(says(findings_of(host.device).at(0), "Nothing listens at 127.0.0.1:7001"));
	EXPECT_EQ(kinds_of(host.device), Kinds{"connect-failed"});
}

TEST_P(IwarpFindings, AMessageBeforeItsReceiveIsAHazard)
{
	host.device.diagnostics().check = true;
	host.device.iwarp_context().receive_timeout = std::chrono::hours(1);
	connect();
	ASSERT_EQ(a->post({.opcode = C2_WR_SEND}, a->sge(8)), 0);
	ASSERT_TRUE(host.run_until([&] { return findings_of(host.device).size() == 2; }));
	ASSERT_EQ(b->receive(1), 0);
	EXPECT_EQ(b->outcome(), is(1, C2_WC_SUCCESS));
	EXPECT_EQ(kinds_of(host.device), Kinds{"no-receive!"});
}

TEST_P(IwarpFindings, APeerInInitIsSuspectedUntilItIsReady)
{
	pair(*a, *b);
	ASSERT_TRUE(comes_to({"peer-not-ready?"}));
	pair(*b, *a);
	EXPECT_TRUE(comes_to({}));
}

TEST_P(IwarpFindings, AttributesThatOnlyRoceWouldMindAreHazards)
{
	host.device.diagnostics().check = true;
	pair(*b, *a, {.send_psn = 1, .receive_psn = 7, .path_mtu = 1024});
	pair(*a, *b, {.send_psn = 8, .receive_psn = 1, .path_mtu = 1024});
	EXPECT_TRUE(comes_to({"psn-mismatch!"})) << findings_of(host.device);
}

TEST_P(IwarpFindings, TheTraceTiesEachRequestToItsArrival)
{
	connect();
	host.device.diagnostics().trace.start();
	ASSERT_EQ(b->receive(1), 0);
	ASSERT_EQ(access(C2_WR_RDMA_WRITE, End::base), 0);
	ASSERT_EQ(access(C2_WR_RDMA_READ, End::base), 0);
	ASSERT_EQ(a->post({.opcode = C2_WR_SEND}, a->sge(8)), 0);
	EXPECT_EQ(b->outcome(), is(1, C2_WC_SUCCESS));
	EXPECT_EQ(arrows_of(host.device), (Kinds{"Write", "Read", "Send"}));
}

TEST_P(IwarpFindings, ShuffleLosesNothingThatWasPostedBeforeADisconnect)
{
	host.device.diagnostics().shuffle.set_seed(3);
	connect();
	for (u64 id = 0; id < 6; ++id) {
		ASSERT_EQ(b->receive(id), 0);
		ASSERT_EQ(a->post({.opcode = C2_WR_SEND}, a->sge(8)), 0);
	}
	ASSERT_EQ(modify(*a, C2_QPS_SQD), 0);
	for (u64 id = 0; id < 6; ++id)
		EXPECT_EQ(b->outcome(), is(id, C2_WC_SUCCESS));
	EXPECT_EQ(kinds_of(host.device), Kinds{});
}

INSTANTIATE_TEST_SUITE_P(Level, IwarpFindings, testing::Values(true), level_name);

} // namespace
} // namespace c2::test
