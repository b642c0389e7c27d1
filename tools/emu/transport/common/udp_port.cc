// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/common/udp_port.h"

#include <sys/socket.h>

#include <linux/errqueue.h>

namespace c2::emu {
namespace {

using namespace std::chrono_literals;
using Kind = DatagramHeader::Kind;

constexpr unsigned inquiry_attempts = 4;
constexpr auto inquiry_interval = 250ms;
constexpr unsigned packets_per_turn = 64;
constexpr int socket_buffer = 4 << 20;

// One socket option, for one packet.
struct IntegerOption {
	IntegerOption(int level, int name, int value)
	{
		const cmsghdr header = {CMSG_LEN(sizeof value), level, name};
		std::memcpy(bytes.data(), &header, sizeof header);
		std::memcpy(&bytes[CMSG_LEN(0)], &value, sizeof value);
	}

	alignas(cmsghdr) Bytes<CMSG_SPACE(sizeof(int))> bytes{};
};

// Multicast datagrams go to all nodes on the link, and each receiving adapter filters by group.
// That needs no MLD, whose queries go to the guest.
constexpr IpAddress all_nodes = {{0xff, 0x02, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}};

} // namespace

UdpPort::Inquiry::Inquiry(UdpPort &port, const Endpoint &peer, std::function<void()> on_answer)
	: port_(port), peer_(peer), on_answer_(std::move(on_answer)),
	  timer_(port.loop_, [this] { timed_out(); })
{
	port_.inquiries_.insert(this);
	send_attempt();
}

UdpPort::Inquiry::~Inquiry()
{
	port_.inquiries_.erase(this);
}

void UdpPort::Inquiry::renew()
{
	attempts_ = 0;
	if (answer_ != false || refused_)
		return;
	answer_.reset();
	port_.inquiries_.insert(this);
	send_attempt();
}

void UdpPort::Inquiry::send_attempt()
{
	++attempts_;
	timer_.start(inquiry_interval);
	port_.send_control(peer_.address, Kind::inquiry, peer_);
}

void UdpPort::Inquiry::timed_out()
{
	if (attempts_ < inquiry_attempts)
		send_attempt();
	else
		resolve(false);
}

void UdpPort::Inquiry::resolve(bool answer)
{
	answer_ = answer;
	timer_.stop();
	port_.inquiries_.erase(this);
	on_answer_();
}

void UdpPort::Peer::probe(Duration min_interval)
{
	const Clock::time_point now = Clock::now();
	if (now < next_probe_)
		return;
	next_probe_ = now + min_interval;
	port_.send_control(address_, Kind::inquiry, {address_, adapter_port});
}

Fd UdpPort::open_sender()
{
	Fd fd(socket(AF_INET6, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
	if (!fd)
		return fd;
	net::set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
	// Fragments would be steered to the guest.
	net::set_option(fd, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO);
	net::set_option(fd, IPPROTO_IPV6, IPV6_DONTFRAG, 1);
	return fd;
}

net::Result<Fd> UdpPort::open()
{
	Fd fd = open_sender();
	if (!fd)
		return std::unexpected(last_error());
	net::set_option(fd, IPPROTO_IP, IP_RECVERR, 1);
	net::set_option(fd, IPPROTO_IPV6, IPV6_RECVERR, 1);
	if (!net::set_option(fd, SOL_SOCKET, SO_RCVBUFFORCE, socket_buffer))
		net::set_option(fd, SOL_SOCKET, SO_RCVBUF, socket_buffer);

	const sockaddr_in6 address = {.sin6_family = AF_INET6, .sin6_port = htons(adapter_port)};
	if (bind(fd.get(), reinterpret_cast<const sockaddr *>(&address), sizeof address) < 0)
		return std::unexpected(last_error());
	return fd;
}

UdpPort::UdpPort(EventLoop &loop, net::Network &network, Fd socket)
	: loop_(loop), network_(network), socket_(std::move(socket)),
	  watch_(loop, [this](u32 events) {
		  if (events & EPOLLERR)
			  receive_errors();
		  receive();
	  })
{
	watch_.set(socket_.get(), EPOLLIN);
}

std::shared_ptr<UdpPort::Peer> UdpPort::peer(const IpAddress &address)
{
	std::weak_ptr<Peer> &known = peers_[address];
	std::shared_ptr<Peer> peer = known.lock();
	if (!peer) {
		peer = std::make_shared<Peer>(*this, address);
		known = peer;
	}
	return peer;
}

UdpPort::Sent UdpPort::send(const Fd &socket, const IpAddress &destination, u8 traffic_class,
			    Scatter &pieces) const
{
	const IpAddress &to = destination.is_multicast() ? all_nodes : destination;
	sockaddr_in6 address = net::socket_address({to, adapter_port}, network_);
	IntegerOption option = to.is_ipv4()
				       ? IntegerOption(IPPROTO_IP, IP_TOS, traffic_class)
				       : IntegerOption(IPPROTO_IPV6, IPV6_TCLASS, traffic_class);
	const msghdr message = {.msg_name = &address,
				.msg_namelen = sizeof address,
				.msg_iov = pieces.pieces(),
				.msg_iovlen = pieces.count(),
				.msg_control = option.bytes.data(),
				.msg_controllen = traffic_class ? option.bytes.size() : 0};
	// The first failure may belong to an earlier packet, which drew an ICMP error.
	for (int attempt = 0; attempt < 2; ++attempt)
		if (sendmsg(socket.get(), &message, 0) >= 0)
			return Sent::sent;
	if (errno == EMSGSIZE)
		return Sent::too_long;
	return would_block() ? Sent::no_room : Sent::sent;
}

void UdpPort::send_control(const IpAddress &destination, Kind kind, const Endpoint &about)
{
	const DatagramHeader header = {
		.kind = kind, .port = about.port, .path = {.destination = about.address}};
	Scatter pieces;
	pieces.add(&header, sizeof header);
	// Inquiries to absent hosts can fill the port's socket, which alone hears of a refusal.
	if (send(socket_, destination, 0, pieces) == Sent::no_room)
		send(open_sender(), destination, 0, pieces);
}

void UdpPort::receive()
{
	// The buffer has one byte to spare, which only a packet that is too long fills.
	Bytes<sizeof(DatagramHeader) + max_datagram + 1> packet;
	for (unsigned count = 0; count < packets_per_turn; ++count) {
		sockaddr_in6 from = {};
		socklen_t length = sizeof from;
		const ssize_t size = recvfrom(socket_.get(), packet.data(), packet.size(), 0,
					      reinterpret_cast<sockaddr *>(&from), &length);
		if (size < 0)
			return;
		if (std::size_t(size) < packet.size())
			handle_packet(net::endpoint_of(from), std::span(packet).first(size));
	}
}

// A host that refuses the port has no c2 adapter.
void UdpPort::receive_errors()
{
	for (unsigned count = 0; count < packets_per_turn; ++count) {
		sockaddr_in6 to = {};
		alignas(cmsghdr) Bytes<256> control;
		msghdr message = {.msg_name = &to,
				  .msg_namelen = sizeof to,
				  .msg_control = control.data(),
				  .msg_controllen = control.size()};
		if (recvmsg(socket_.get(), &message, MSG_ERRQUEUE) < 0)
			return;
		const cmsghdr *part = CMSG_FIRSTHDR(&message);
		if (part && snapshot<sock_extended_err>(CMSG_DATA(part)).ee_errno == ECONNREFUSED)
			resolve(net::endpoint_of(to).address, {}, false);
	}
}

void UdpPort::handle_packet(const Endpoint &from, ByteView packet)
{
	const auto header = from_bytes<DatagramHeader>(packet);
	if (packet.size() < sizeof header || header.magic != DatagramHeader::expected_magic)
		return;
	switch (header.kind) {
	case Kind::datagram:
		on_datagram(header, packet.subspan(sizeof header));
		break;
	case Kind::inquiry:
		send_control(from.address, network_.uses_port(header.port) ? Kind::yes : Kind::no,
			     {header.path.destination, header.port});
		break;
	case Kind::yes:
	case Kind::no:
		if (const auto peer = peers_.find(header.path.destination); peer != peers_.end())
			peer->second.lock()->heard();
		resolve(header.path.destination, header.port, header.kind == Kind::yes);
		break;
	}
}

void UdpPort::resolve(const IpAddress &address, std::optional<u16> port, bool answer)
{
	for (auto next = inquiries_.begin(); next != inquiries_.end();) {
		// Resolving an inquiry removes it from the set.
		Inquiry &inquiry = **next;
		++next;
		if (inquiry.peer_.address != address || (port && inquiry.peer_.port != *port))
			continue;
		inquiry.refused_ = !port;
		inquiry.resolve(answer);
	}
}

} // namespace c2::emu
