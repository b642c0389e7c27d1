/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#pragma once

#include <filesystem>

#include "base/event_loop.h"

namespace c2::emu {

// A listening UNIX socket. Its file appears only once it accepts connections, and only its owner
// may use it. The sandbox keeps the process from removing the file, so the next process replaces
// it.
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
