// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "base/unix_sender.h"

#include <sys/socket.h>

namespace c2::emu {

bool UnixSender::send(const Fd &socket, ByteView bytes, int descriptor)
{
	unsent_.assign(bytes.begin(), bytes.end());
	descriptor_ = descriptor;
	return flush(socket);
}

bool UnixSender::flush(const Fd &socket)
{
	if (unsent_.empty())
		return true;
	iovec data = {unsent_.data(), unsent_.size()};
	msghdr message = {.msg_iov = &data, .msg_iovlen = 1};
	alignas(cmsghdr) Bytes<CMSG_SPACE(sizeof(int))> control{};
	if (descriptor_ >= 0) {
		message.msg_control = control.data();
		message.msg_controllen = control.size();
		cmsghdr *part = CMSG_FIRSTHDR(&message);
		part->cmsg_len = CMSG_LEN(sizeof(int));
		part->cmsg_level = SOL_SOCKET;
		part->cmsg_type = SCM_RIGHTS;
		std::memcpy(CMSG_DATA(part), &descriptor_, sizeof(int));
	}
	const ssize_t count = sendmsg(socket.get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL);
	if (count < 0)
		return would_block();
	descriptor_ = -1;
	unsent_.erase(unsent_.begin(), unsent_.begin() + count);
	return true;
}

} // namespace c2::emu
