/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The adapter's sockets. All are non-blocking and IPv6, with IPv4 mapped.
#pragma once

#include <expected>
#include <netinet/in.h>

#include "base/bytes.h"
#include "net/network.h"

namespace c2::emu::net {

template <typename T>
using Result = std::expected<T, std::error_code>;

sockaddr_in6 socket_address(const Endpoint &endpoint, const Network &network);
Endpoint endpoint_of(const sockaddr_in6 &address);
bool set_option(const Fd &socket, int level, int name, int value);

struct Connection {
	Fd fd;
	Endpoint local;
	Endpoint remote;
	Network::Claim claim;
};

// Only begins: the socket turns writable when the attempt has ended. A zero address or port in
// `local` leaves that choice open.
Result<Connection> dial(Network &network, const Endpoint &local, const Endpoint &remote,
			u8 traffic_class);

// Closes it with a TCP reset.
void reset(Connection connection);

struct ListenOptions {
	Endpoint local;
	bool ipv6_only = false;
	u8 traffic_class = 0;
};

struct ListeningSocket {
	Fd fd;
	Endpoint local;
	std::vector<Network::Claim> claims;
};

Result<ListeningSocket> listen(Network &network, const ListenOptions &options);
Result<Connection> accept(Network &network, const ListeningSocket &listener);

// Closes connections gently. Closing a socket with unread input would reset it, and the peer could
// lose our last words.
class Lingerer : Pinned {
public:
	explicit Lingerer(EventLoop &loop);
	~Lingerer();

	enum class First : u8 { we, peer };

	void close(Connection connection, std::vector<u8> last_words, First to_close = First::we);

private:
	class Closing;

	EventLoop &loop_;
	std::map<Closing *, std::unique_ptr<Closing>> closing_;
};

} // namespace c2::emu::net
