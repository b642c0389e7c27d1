// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The first layer: connections, with private data, timeouts and retries.
#pragma once

#include <c2link/loop.h>

#include <vector>

struct rdma_cm_id;

namespace c2link {

// The most bytes of private data that each step carries.
struct Limits {
	size_t connect = 0;
	size_t accept = 0;
	size_t reject = 0;
};

// A channel keeps some of the private data for itself.
enum class Layer : uint8_t { connection, channel };

// The limits of the local device that leads to `peer`. Blocks while it finds that device.
Limits limits_towards(const Address &peer, Layer layer);

enum class State : uint8_t {
	connecting, // The first state, which is not reported.
	retrying,   // An attempt failed and another follows.
	connected,
	closed, // The last report.
};

struct Status {
	State state = State::connecting;
	Reason reason = Reason::ok;
	std::string detail;		     // The cause, for people.
	std::vector<std::byte> private_data; // From the peer's accept or reject.
};

struct ConnectOptions {
	std::vector<std::byte> private_data{};
	// For each attempt, and for closing a channel.
	Duration timeout = std::chrono::seconds(5);
	// A rejection is not retried. The pause doubles each time, up to max_backoff.
	unsigned retries = 0;
	Duration backoff = std::chrono::milliseconds(100);
	Duration max_backoff = std::chrono::seconds(5);
};

// A peer that asks to connect. Make a Connection or a Channel from it; dropping it rejects it.
class Request {
public:
	const Address &peer() const { return peer_; }
	Bytes private_data() const { return private_data_; }
	const Limits &limits() const { return limits_; }

	// Always rejects. Returns too_large if the data exceeded the limit and was left out.
	Reason reject(Bytes private_data = {});

private:
	friend detail::Access;
	Request() = default;

	std::unique_ptr<detail::Part, detail::Discard> part_;
	Address peer_;
	std::vector<std::byte> private_data_;
	Limits limits_;
};

// If its device is removed, it listens again as soon as the address is back.
class Listener : public detail::Handle {
public:
	Listener(Loop &loop, const Address &address, Layer layer,
		 std::function<void(Request)> on_request, int backlog = 128);

	// With the port that was chosen, if 0 was asked for.
	Address address() const;
	bool listening() const;
};

// A bare connection, for programs that post their own work requests.
class Connection : public detail::Handle {
public:
	struct Handlers {
		std::function<void(Connection &, const Status &)> on_status{};
		// Before each attempt: call rdma_create_qp() and post receives. The connection
		// destroys the id and its QP when the attempt, or the connection, ends.
		std::function<void(rdma_cm_id *)> on_prepare{};
	};

	Connection(Loop &loop, const Address &peer, Handlers handlers, ConnectOptions options = {});
	Connection(Request request, Handlers handlers, ConnectOptions options = {});

	State state() const;
	void close();
};

} // namespace c2link
