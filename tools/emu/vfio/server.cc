// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "vfio/server.h"

#include <algorithm>
#include <sys/socket.h>

#include "base/log.h"

namespace c2::emu::vfio {
namespace {

// A socket that is closed with bytes unread gives its peer ECONNRESET, on which QEMU aborts.
void drain_and_close(Fd client)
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
						 if (!serve_client())
							 drop_client();
					 }),
	  listener_(loop, std::move(path), [this](Fd client) { take_client(std::move(client)); })
{
	client_watch_.make_essential();
}

Server::~Server()
{
	client_watch_.stop();
	drain_and_close(std::move(client_));
}

void Server::take_client(Fd client)
{
	if (client_) {
		log("turned away a second client");
		drain_and_close(std::move(client));
		return;
	}
	client_ = std::move(client);
	session_.emplace(device_);
	client_watch_.set(client_.get(), EPOLLIN);
}

void Server::drop_client()
{
	client_watch_.stop();
	drain_and_close(std::move(client_));
	session_.reset();
	input_size_ = 0;
	descriptors_.clear();
	sender_ = {};

	device_.reset();
	device_.unmap({0, ~u64{0}});
	for (u32 index = 0; index < VFIO_PCI_NUM_IRQS; ++index)
		for (u32 number = 0; number < device_.interrupt_count(index); ++number)
			device_.connect_interrupt(index, number, {});
}

// Returns whether to keep the client.
bool Server::serve_client()
{
	const bool alive = sender_.blocked() ? sender_.flush(client_) : receive();
	if (!alive || !serve_messages())
		return false;
	client_watch_.set(client_.get(), sender_.blocked() ? EPOLLOUT : EPOLLIN);
	return true;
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

	std::vector<Fd> fds;
	for (cmsghdr *part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part)) {
		if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
			continue;
		const ByteView numbers(CMSG_DATA(part), part->cmsg_len - CMSG_LEN(0));
		for (std::size_t at = 0; at < numbers.size(); at += sizeof(int))
			fds.emplace_back(from_bytes<int>(numbers.subspan(at)));
	}
	const bool truncated = message.msg_flags & MSG_CTRUNC;
	if (!fds.empty() || truncated)
		descriptors_.push_back(
			{input_position_ + input_size_ - 1, std::move(fds), truncated});
	return descriptors_.size() <= max_descriptors;
}

bool Server::serve_messages()
{
	ByteView rest(input_.data(), input_size_);
	while (rest.size() >= sizeof(MessageHeader) && !sender_.blocked()) {
		const auto header = from_bytes<MessageHeader>(rest);
		if (header.size < sizeof header || header.size > input_.size()) {
			log("dropped a client that sent a message of {} bytes", header.size);
			return false;
		}
		if (rest.size() < header.size)
			break;
		const ByteView body = rest.first(header.size).subspan(sizeof header);
		rest = rest.subspan(header.size);
		input_position_ += header.size;

		const Session::Reply &reply = answer(header, body);
		if (!sender_.send(client_, reply.bytes, reply.fd))
			return false;
	}
	std::memmove(input_.data(), rest.data(), rest.size());
	input_size_ = rest.size();
	return true;
}

// Handles the message that ends at `input_position_`, with the descriptors that came with it.
const Session::Reply &Server::answer(const MessageHeader &header, ByteView body)
{
	std::vector<Fd> fds;
	bool truncated = false;
	while (!descriptors_.empty() && descriptors_.front().position < input_position_) {
		std::ranges::move(descriptors_.front().fds, std::back_inserter(fds));
		truncated |= descriptors_.front().truncated;
		descriptors_.pop_front();
	}
	if (!truncated)
		return session_->handle(header, body, fds);
	log("failed a request from QEMU: there is no room for its descriptors");
	return session_->refuse(header, std::errc::too_many_files_open);
}

} // namespace c2::emu::vfio
