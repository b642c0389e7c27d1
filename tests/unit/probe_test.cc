// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The driver's start, when memory, commands or the adapter's description of itself fail it.
#include <gtest/gtest.h>

#include "two_ends.h"

namespace c2::test {
namespace {

class Probe : public testing::TestWithParam<bool> {};
INSTANTIATE_TEST_SUITE_P(, Probe, testing::Bool(), level_name);

TEST_P(Probe, FailingEachAllocationInTurnLeaksNothing)
{
	c2_host host(GetParam());
	int error = -C2_ENOMEM, failures = 0;
	for (; error == -C2_ENOMEM; ++failures) {
		fail_countdown = failures + 1;
		error = host.probe();
		if (!error)
			error = End(host).create();
		EXPECT_EQ(error == 0, std::exchange(fail_countdown, 0) > 0);
		host.remove();
		ASSERT_EQ(outstanding_resources, 0) << "after failing allocation " << failures + 1;
	}
	EXPECT_EQ(error, 0);
	EXPECT_GT(failures, 15);
}

TEST_P(Probe, FailingOrSpoilingEachCommandInTurnLeaksNothing)
{
	for (const auto kind :
	     {emu::Injection::Kind::fail_command, emu::Injection::Kind::bad_reply}) {
		for (u64 command = 1;; ++command) {
			c2_host host(GetParam());
			host.device.faults().schedule({kind}, command);
			if (host.probe() == 0)
				End(host).create();
			host.remove();
			ASSERT_EQ(outstanding_resources, 0) << "after command " << command;
			if (host.device.faults().scheduled()) {
				EXPECT_GT(command, 10U);
				break;
			}
		}
	}
}

TEST_P(Probe, RefusesAnInfoBlockThatMakesNoSense)
{
	const std::vector<std::function<void(AdapterInfo &)>> faults = {
		[](AdapterInfo &info) { info.magic[0] = 'X'; },
		[](AdapterInfo &info) { info.interface_version = 19; },
		[](AdapterInfo &info) { info.requests.slot_size = 235; },
		[](AdapterInfo &info) { info.events.slot_count = 0; },
		[](AdapterInfo &info) { info.requests.first_slot = 0xffffff00; },
		[](AdapterInfo &info) { info.replies.index_block = 0x2001; },
		[](AdapterInfo &info) { info.host_mac[0] = 1; },
		[](AdapterInfo &info) { info.receive_position = 0xffffd000; },
	};
	for (const auto &fault : faults) {
		c2_host host(GetParam());
		host.hung = true; // so that no reset mends it
		fault(*reinterpret_cast<AdapterInfo *>(host.device.ram().window(0)));
		EXPECT_LT(host.probe(), 0);
		EXPECT_EQ(host.warnings.size(), 1U);
		EXPECT_EQ(outstanding_resources, 0);
	}
}

} // namespace
} // namespace c2::test
