/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The control socket: a line of JSON in, a line of JSON out. Documentation/guide/faults.md has the
// commands.
#pragma once

#include "base/unix_listener.h"
#include "base/unix_sender.h"
#include "device/adapter.h"

namespace c2::emu::control {

std::string answer(Adapter &adapter, std::string_view line);

class Server : Pinned {
public:
	Server(EventLoop &loop, Adapter &adapter, std::filesystem::path path);

private:
	struct Client {
		Client(Server &server, Fd fd);

		Fd socket;
		Watch watch;
		std::string input;
		UnixSender sender;
	};

	void take_client(Fd socket);
	bool serve(Client &client);
	static bool receive(Client &client);

	EventLoop &loop_;
	Adapter &adapter_;
	std::map<Client *, std::unique_ptr<Client>> clients_;
	UnixListener listener_;
};

} // namespace c2::emu::control
