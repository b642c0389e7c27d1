/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Carries vfio-user over a UNIX socket, for one client at a time.
#pragma once

#include <deque>

#include "base/unix_listener.h"
#include "base/unix_sender.h"
#include "vfio/session.h"

namespace c2::emu::vfio {

class Server : Pinned {
public:
	Server(EventLoop &loop, Device &device, std::filesystem::path path);
	~Server();

private:
	// Linux ends a read within or at the end of a message that carries descriptors. So they
	// belong to the message that holds the last byte of that read, wherever it ends.
	struct Descriptors {
		u64 position; // of that byte, in the stream
		std::vector<Fd> fds;
		bool truncated;
	};

	void take_client(Fd client);
	void drop_client();
	bool serve_client();
	bool receive();
	bool serve_messages();
	const Session::Reply &answer(const MessageHeader &header, ByteView body);

	Device &device_;
	Fd client_;
	Watch client_watch_;
	UnixListener listener_;
	std::optional<Session> session_;

	Bytes<std::size_t{4} * max_transfer> input_{};
	std::size_t input_size_ = 0;
	u64 input_position_ = 0; // of the first byte of `input_`, in the stream
	std::deque<Descriptors> descriptors_;
	UnixSender sender_;
};

} // namespace c2::emu::vfio
