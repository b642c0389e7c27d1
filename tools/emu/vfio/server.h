/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Carries vfio-user over a UNIX socket, for one client at a time.
#pragma once

#include "base/unix_listener.h"
#include "vfio/session.h"

namespace c2::emu::vfio {

class Server : Pinned {
public:
	Server(EventLoop &loop, Device &device, std::filesystem::path path);
	~Server();

private:
	void take_client(Fd client);
	void drop_client();
	bool receive();
	bool serve_messages();
	bool send(const Session::Reply &reply);

	Device &device_;
	Fd client_;
	Watch client_watch_;
	UnixListener listener_;
	std::optional<Session> session_;

	Bytes<std::size_t{4} * max_transfer> input_{};
	std::size_t input_size_ = 0;
	// A read stops at the end of a message that carries descriptors, so they are the last
	// one's.
	std::vector<Fd> descriptors_;
};

} // namespace c2::emu::vfio
