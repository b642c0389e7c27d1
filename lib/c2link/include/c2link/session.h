// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The third layer: reliable datagrams between numbered ports, across broken connections.
#pragma once

#include <c2link/loop.h>

#include <optional>
#include <vector>

namespace c2link {

inline constexpr size_t max_datagram = 65536;

enum class SessionState : uint8_t { created, init, connected, error, failed, closed, finished };

const char *describe(SessionState state);

struct SessionStatus {
	Address peer;
	uint64_t session = 0; // Counts the node's sessions from 1.
	SessionState state = SessionState::created;
	Reason reason = Reason::ok;
	std::string detail;
	// After a failure, this many of the last datagrams sent may or may not have arrived.
	size_t unacknowledged = 0;
};

struct Datagram {
	Address peer;
	uint16_t port = 0; // The sender's.
	uint64_t session = 0;
	std::vector<std::byte> bytes;
};

struct NodeOptions {
	// Where the node listens as well.
	std::vector<Address> other_addresses{};
	// A connection that is silent for three of these is broken.
	Duration keepalive = std::chrono::seconds(1);
	Duration connect_timeout = std::chrono::seconds(5);
	// A session that has no connection for this long fails.
	Duration give_up_after = std::chrono::seconds(60);
	// Unread bytes at which a port stalls its senders. They resume at half of it.
	size_t port_capacity = size_t{256} * 1024;
	size_t max_sessions = 64;
};

// A host's end of all its sessions. Its address, which cannot be a wildcard, is its name.
class Node : public detail::Handle {
public:
	struct Handlers {
		std::function<void(const SessionStatus &)> on_status{};
		// The peer has dropped datagrams, since it has no such port.
		std::function<void(const Address &peer, uint16_t port)> on_no_port{};
	};

	Node(Loop &loop, const Address &address, Handlers handlers, NodeOptions options = {});
	Node(Loop &loop, const Address &address) : Node(loop, address, {}) {}

	Address address() const;
	// Gives another way to reach `peer`, which is tried when connecting fails.
	void add_address(const Address &peer, const Address &other);
	size_t unacknowledged(const Address &peer) const;
	// Ends the session, if there is one, once both ends have delivered what they have sent.
	void close(const Address &peer);
};

class Port : public detail::Handle {
public:
	struct Handlers {
		// The port was empty and is no longer.
		std::function<void(Port &)> on_readable{};
		// A send that returned would_block or stalled is worth trying again.
		std::function<void(Port &)> on_writable{};
	};

	Port(Node &node, uint16_t number, Handlers handlers);
	Port(Node &node, uint16_t number) : Port(node, number, {}) {}

	// Copies the datagram, and opens a session if there is none.
	// Returns ok, would_block, stalled, too_large, no_resources or closed.
	[[nodiscard]] Reason send(const Address &peer, uint16_t port, Bytes bytes);
	std::optional<Datagram> receive();
};

} // namespace c2link
