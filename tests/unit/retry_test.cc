// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// How long a QP that is connected by GID waits for its peer.
#include <filesystem>

#include "wire_fixture.h"

namespace c2::test {
namespace {

class Retries : public WireTest {
protected:
	// With a retry count of 1: 4.096 µs times 2 to the 14th, twice.
	static constexpr u8 timeout = 14;
	static constexpr emu::Duration retry_time = std::chrono::nanoseconds(4096L << timeout) * 2;

	void pair(u8 ack_timeout)
	{
		// Dialling has a deadline by the clock, which a busy host could miss.
		host.device.paired_timeouts().min_retry_time = never;
		for (const auto &[end, other] : {std::pair(&a, &b), std::pair(&b, &a)}) {
			c2_qp_attr attr = {.state = C2_QPS_RTR,
					   .dest_qp = other->number(),
					   .timeout = ack_timeout,
					   .retry_count = 1,
					   .rnr_retry = 7};
			attr.path.source[15] = attr.path.destination[15] = 1;
			ASSERT_EQ(c2_qp_modify(end->qp, &attr,
					       C2_QP_STATE | C2_QP_AV | C2_QP_DEST_QPN),
				  0);
			attr.state = C2_QPS_RTS;
			ASSERT_EQ(c2_qp_modify(end->qp, &attr,
					       C2_QP_STATE | C2_QP_TIMEOUT | C2_QP_RETRY_CNT |
						       C2_QP_RNR_RETRY),
				  0);
		}
		ASSERT_TRUE(host.run_until(
			[&] { return wire().counters[Counter::connections_made] == 2; }));
		host.device.paired_timeouts().min_retry_time = soon;
	}

	void send_without_a_receive()
	{
		ASSERT_EQ(a.post({.wr_id = 1, .opcode = C2_WR_SEND}, a.sge(8)), 0);
		ASSERT_TRUE(
			host.run_until([&] { return wire().counters[Counter::rnr_waits] == 1; }));
	}

	// The adapter runs in this process, so its sockets are among our descriptors.
	static void drop_packets_to_adapter_port(int type)
	{
		for (const auto &entry : std::filesystem::directory_iterator("/proc/self/fd")) {
			const int fd = std::stoi(entry.path().filename());
			sockaddr_in6 address = {};
			socklen_t address_size = sizeof address;
			int found = 0;
			socklen_t found_size = sizeof found;
			getsockname(fd, reinterpret_cast<sockaddr *>(&address), &address_size);
			getsockopt(fd, SOL_SOCKET, SO_TYPE, &found, &found_size);
			if (address.sin6_family == AF_INET6 && found == type &&
			    ntohs(address.sin6_port) == adapter_port)
				drop_incoming_packets(fd);
		}
	}

	void expect_failure_no_sooner_than(emu::Clock::time_point time)
	{
		EXPECT_EQ(a.outcome(), (std::pair<u64, u32>(1, C2_WC_RETRY_EXC_ERR)));
		EXPECT_GE(emu::Clock::now(), time);
	}
};

TEST_F(Retries, ARequestWhosePacketsAreLostFailsInTheQpsTime)
{
	pair(timeout);
	drop_packets_to_adapter_port(SOCK_STREAM);
	const auto start = emu::Clock::now();
	ASSERT_EQ(a.post({.wr_id = 1, .opcode = C2_WR_SEND}, a.sge(8)), 0);
	expect_failure_no_sooner_than(start + retry_time);
}

// So a hung adapter looks from outside: its TCP takes the request, and nothing else answers.
TEST_F(Retries, ARequestToAHungAdapterFailsInTheQpsTime)
{
	pair(timeout);
	drop_packets_to_adapter_port(SOCK_DGRAM);
	const auto start = emu::Clock::now();
	send_without_a_receive();
	expect_failure_no_sooner_than(start + retry_time);
}

TEST_F(Retries, ARequestToAQpThatIsResetFailsOnlyInTheQpsTime)
{
	pair(timeout);
	send_without_a_receive();
	const auto start = emu::Clock::now();
	move_to(b, C2_QPS_RESET);
	ASSERT_EQ(a.post({.wr_id = 2, .opcode = C2_WR_SEND}, a.sge(8)), 0);
	expect_failure_no_sooner_than(start + retry_time);
	EXPECT_EQ(a.outcome(), (std::pair<u64, u32>(2, C2_WC_WR_FLUSH_ERR)));
}

TEST_F(Retries, ATimeoutOfZeroNeverExpires)
{
	pair(0);
	send_without_a_receive();
	move_to(b, C2_QPS_RESET);
	outlast_timeouts();
	EXPECT_FALSE(has_completion(a));
	move_to(a, C2_QPS_ERR);
	EXPECT_EQ(a.completion().status, C2_WC_WR_FLUSH_ERR);
}

TEST_F(Retries, TheWaitForAReceiveOutlastsTheTimeout)
{
	pair(timeout);
	send_without_a_receive();
	outlast_timeouts();
	outlast_timeouts();
	ASSERT_EQ(b.receive(2), 0);
	EXPECT_EQ(a.completion().status, C2_WC_SUCCESS);
}

TEST_F(Retries, APauseOfTheRequestersOwnAdapterDoesNotCount)
{
	pair(timeout);
	send_without_a_receive();
	host.device.faults().schedule({emu::Injection::Kind::delay, 2 * retry_time}, 0);
	outlast_timeouts();
	ASSERT_EQ(b.receive(2), 0);
	EXPECT_EQ(a.completion().status, C2_WC_SUCCESS);
}

} // namespace
} // namespace c2::test
