/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#pragma once

#include <filesystem>

#include "base/event_loop.h"

namespace c2::emu {

// The socket appears only once it accepts connections, and is its owner's alone. It stays after the
// process, which by then may not remove files; the next one replaces it.
class UnixListener : Pinned {
public:
	UnixListener(EventLoop &loop, std::filesystem::path path,
		     std::function<void(Fd)> on_client);

private:
	std::filesystem::path path_;
	Fd socket_;
	Watch watch_;
};

} // namespace c2::emu
