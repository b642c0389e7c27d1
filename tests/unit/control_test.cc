// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The control socket's commands, and the sandbox.
#include <fcntl.h>
#include <sys/syscall.h>

#include <gtest/gtest.h>

#include "base/sandbox.h"
#include "control/server.h"
#include "host.h"

namespace c2::test {
namespace {

TEST(Control, NamesWhatIsWrongWithARequest)
{
	c2_host host(true);
	for (const auto &[line, complaint] : std::vector<std::pair<std::string, std::string>>{
		     {"status", "one JSON object"},
		     {"\xff{", "one JSON object"},
		     {R"({"command":7})", "no command 7"},
		     {R"({"command":"fault"})", "no fault of kind null"},
		     {R"({"command":"fault","kind":"hnag"})", "hnag"},
		     {R"({"command":"fault","kind":"hang","after":-1})", "after"},
		     {R"({"command":"fault","kind":"delay","milliseconds":1e30})",
		      "milliseconds"}}) {
		const std::string reply = emu::control::answer(host.device, line);
		EXPECT_TRUE(reply.starts_with(R"({"error":)") && reply.contains(complaint))
			<< reply;
	}
	EXPECT_TRUE(emu::control::answer(host.device, R"({"command":"status"})")
			    .contains(R"("state":"closed")"));
}

TEST(Sandbox, LeavesNoWayToFilesOrPrograms)
{
	EXPECT_EXIT(
		{
			emu::enter_sandbox();
			const bool confined = open("/", O_RDONLY) < 0 &&
					      socket(AF_UNIX, SOCK_STREAM, 0) < 0 &&
					      execl("/bin/false", "false", nullptr) < 0;
			syscall(SYS_exit_group,
				confined && socket(AF_INET6, SOCK_STREAM, 0) >= 0 ? 0 : 2);
		},
		testing::ExitedWithCode(0), "");
}

} // namespace
} // namespace c2::test
