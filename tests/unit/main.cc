// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The emulated adapters open real sockets, so the tests run in a network namespace of their own.
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <gtest/gtest.h>

#include "base/fd.h"

int main(int argc, char **argv)
try {
	using c2::emu::must;
	if (unshare(CLONE_NEWNET) < 0)
		must(unshare(CLONE_NEWUSER | CLONE_NEWNET), "create a network namespace");
	const c2::emu::Fd control(must(socket(AF_INET, SOCK_DGRAM, 0), "create a socket"));
	ifreq loopback = {.ifr_ifrn = {"lo"}};
	loopback.ifr_flags = IFF_UP;
	must(ioctl(control.get(), SIOCSIFFLAGS, &loopback), "bring the loopback interface up");

	// The same cases every time, unless the caller asks for others.
	setenv("RC_PARAMS", "seed=1", 0);
	testing::InitGoogleTest(&argc, argv);
	return RUN_ALL_TESTS();
} catch (const std::exception &error) {
	std::fprintf(stderr, "%s\n", error.what());
	return 1;
}
