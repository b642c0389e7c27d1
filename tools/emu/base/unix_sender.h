/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Sends replies on a UNIX stream socket without ever waiting for the client.
#pragma once

#include "base/bytes.h"
#include "base/fd.h"

namespace c2::emu {

// Keeps what the socket has no room for. A server takes no further request from the client until
// that has gone, so a client that does not read holds up only itself, and costs one reply.
class UnixSender {
public:
	bool blocked() const { return !unsent_.empty(); }

	// Both return false if the client is lost. A descriptor, unless it is -1, goes with the
	// first byte, and must stay open until then. send() is not for a sender that is blocked.
	bool send(const Fd &socket, ByteView bytes, int descriptor = -1);
	bool flush(const Fd &socket);

private:
	std::vector<u8> unsent_;
	int descriptor_ = -1;
};

} // namespace c2::emu
