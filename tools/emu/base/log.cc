// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "base/log.h"

#include <chrono>
#include <cstdio>
#include <poll.h>
#include <unistd.h>

namespace c2::emu {

void log_line(std::string_view line)
{
	constexpr unsigned lines_per_second = 50;
	static std::chrono::steady_clock::time_point period_start;
	static unsigned lines;

	const auto now = std::chrono::steady_clock::now();
	if (now - period_start >= std::chrono::seconds(1)) {
		period_start = now;
		lines = 0;
	}
	// A reader that has stopped must not stop the adapter.
	pollfd output = {.fd = STDERR_FILENO, .events = POLLOUT};
	if (poll(&output, 1, 0) == 0)
		return;
	if (++lines <= lines_per_second)
		std::fprintf(stderr, "c2emu: %.*s\n", int(line.size()), line.data());
	else if (lines == lines_per_second + 1)
		std::fputs("c2emu: more messages in this second are dropped\n", stderr);
}

} // namespace c2::emu
