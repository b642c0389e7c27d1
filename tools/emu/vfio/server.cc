// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "vfio/server.h"

#include <sys/socket.h>

#include "base/log.h"

namespace c2::emu::vfio {
namespace {

// A socket that is closed with bytes unread gives its peer ECONNRESET, on which QEMU aborts.
void hang_up(Fd client)
{
	if (!client || shutdown(client.get(), SHUT_RD) < 0)
		return;
	Bytes<4096> unread;
	while (recv(client.get(), unread.data(), unread.size(), MSG_DONTWAIT) > 0) {
	}
}

} // namespace

Server::Server(EventLoop &loop, Device &device, std::filesystem::path path)
	: device_(device), client_watch_(loop,
					 [this](u32) {
						 if (!receive() || !serve_messages())
							 drop_client();
					 }),
	  listener_(loop, std::move(path), [this](Fd client) { take_client(std::move(client)); })
{
	client_watch_.make_essential();
}

Server::~Server()
{
	client_watch_.stop();
	hang_up(std::move(client_));
}

void Server::take_client(Fd client)
{
	if (client_) {
		log("turned away a second client");
		return hang_up(std::move(client));
	}
	client_ = std::move(client);
	session_.emplace(device_);
	client_watch_.set(client_.get(), EPOLLIN);
}

void Server::drop_client()
{
	client_watch_.stop();
	hang_up(std::move(client_));
	session_.reset();
	input_size_ = 0;
	descriptors_.clear();

	device_.reset();
	device_.unmap({0, ~u64{0}});
	for (u32 index = 0; index < VFIO_PCI_NUM_IRQS; ++index)
		for (u32 number = 0; number < device_.interrupt_count(index); ++number)
			device_.connect_interrupt(index, number, {});
}

bool Server::receive()
{
	iovec space = {input_.data() + input_size_, input_.size() - input_size_};
	alignas(cmsghdr) Bytes<CMSG_SPACE(max_descriptors * sizeof(int))> control;
	msghdr message = {.msg_iov = &space,
			  .msg_iovlen = 1,
			  .msg_control = control.data(),
			  .msg_controllen = control.size()};
	const ssize_t count = recvmsg(client_.get(), &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	if (count <= 0)
		return count < 0 && would_block();
	input_size_ += count;

	for (cmsghdr *part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part)) {
		if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
			continue;
		const ByteView fds(CMSG_DATA(part), part->cmsg_len - CMSG_LEN(0));
		for (std::size_t at = 0; at < fds.size(); at += sizeof(int))
			descriptors_.emplace_back(from_bytes<int>(fds.subspan(at)));
	}
	return descriptors_.size() <= max_descriptors;
}

bool Server::serve_messages()
{
	ByteView rest(input_.data(), input_size_);
	while (rest.size() >= sizeof(MessageHeader)) {
		const auto header = from_bytes<MessageHeader>(rest);
		if (header.size < sizeof header || header.size > input_.size()) {
			log("dropped a client that sent a message of {} bytes", header.size);
			return false;
		}
		if (rest.size() < header.size)
			break;
		const ByteView body = rest.first(header.size).subspan(sizeof header);
		rest = rest.subspan(header.size);

		std::vector<Fd> descriptors;
		if (rest.empty())
			descriptors.swap(descriptors_);
		if (!send(session_->handle(header, body, descriptors)))
			return false;
	}
	std::memmove(input_.data(), rest.data(), rest.size());
	input_size_ = rest.size();
	return true;
}

bool Server::send(const Session::Reply &reply)
{
	if (reply.bytes.empty())
		return true;
	iovec data = {const_cast<u8 *>(reply.bytes.data()), reply.bytes.size()};
	msghdr message = {.msg_iov = &data, .msg_iovlen = 1};
	alignas(cmsghdr) Bytes<CMSG_SPACE(sizeof(int))> control{};
	if (reply.fd >= 0) {
		message.msg_control = control.data();
		message.msg_controllen = control.size();
		cmsghdr *part = CMSG_FIRSTHDR(&message);
		part->cmsg_len = CMSG_LEN(sizeof(int));
		part->cmsg_level = SOL_SOCKET;
		part->cmsg_type = SCM_RIGHTS;
		std::memcpy(CMSG_DATA(part), &reply.fd, sizeof(int));
	}
	return sendmsg(client_.get(), &message, MSG_NOSIGNAL) == ssize_t(reply.bytes.size());
}

} // namespace c2::emu::vfio
