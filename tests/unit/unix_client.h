/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <string>

#include "base/fd.h"

namespace c2::test {

// The socket does not block.
inline emu::Fd connect_to(const std::string &path)
{
	emu::Fd client(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0));
	sockaddr_un address = {.sun_family = AF_UNIX};
	path.copy(address.sun_path, sizeof address.sun_path - 1);
	emu::must(
		connect(client.get(), reinterpret_cast<const sockaddr *>(&address), sizeof address),
		"connect");
	return client;
}

} // namespace c2::test
