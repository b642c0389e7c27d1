// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The far end of the tests that run on every device.
#pragma once

#include "testbed.h"

#include <c2link/channel.h>
#include <c2link/session.h>

#include <list>
#include <map>

namespace c2link::test {

// A caller's private data says what it wants: "reject" (with as much data as may be), "ignore",
// "hang up", "deaf" (a channel that never reads), or else to have that data returned and an echo.
class Partner {
public:
	enum Service : uint8_t { connections, channels, node, nothing };

	static constexpr uint32_t buffer_size = 1024;
	static constexpr uint32_t receive_depth = 5;
	static constexpr uint32_t max_message = 200'000;
	// Ports 1 to echo_ports echo. So does held_port, once release_port has had a datagram.
	static constexpr uint16_t echo_ports = 16;
	static constexpr uint16_t held_port = 100;
	static constexpr uint16_t release_port = 101;

	static Address at(Address first, Service service)
	{
		first.port += service;
		return first;
	}

	Partner(Loop &loop, const Address &first)
		: node_(loop, at(first, node), {}, {.give_up_after = 5s}),
		  release_port_(node_, release_port,
				{.on_readable = [this](Port &port) { release_held_port(port); }}),
		  for_channels_(loop, at(first, channels), Layer::channel,
				[this](Request request) { serve_channel(std::move(request)); }),
		  for_connections_(loop, first, Layer::connection, [this](Request request) {
			  serve_connection(std::move(request));
		  })
	{
		for (uint16_t number = 1; number <= echo_ports; number++)
			echoes_.try_emplace(number, node_, number);
		echoes_.try_emplace(held_port, node_, held_port).first->second.echoing = false;
	}

private:
	struct Echo {
		Echo(Node &node, uint16_t number)
			: port(node, number,
			       {[this](Port &) { pump(); }, [this](Port &) { pump(); }})
		{
		}

		void pump()
		{
			for (; echoing; unsent.reset()) {
				if (!unsent)
					unsent = port.receive();
				if (!unsent)
					return;
				const Reason reason =
					port.send(unsent->peer, unsent->port, unsent->bytes);
				if (reason == Reason::would_block || reason == Reason::stalled)
					return;
			}
		}

		Port port;
		std::optional<Datagram> unsent;
		bool echoing = true;
	};

	void release_held_port(Port &port)
	{
		while (port.receive())
			echoes_.at(held_port).echoing = true;
		echoes_.at(held_port).pump();
	}

	bool rejects_or_ignores(Request &request)
	{
		const std::string_view behaviour = as_text(request.private_data());
		if (behaviour.starts_with("reject"))
			request.reject(pattern(request.limits().reject));
		else if (behaviour.starts_with("ignore"))
			ignored_.push_back(std::move(request));
		else
			return false;
		return true;
	}

	template <typename Link>
	static auto status_handler(std::list<Link> &links, bool hangs_up)
	{
		return [&links, hangs_up](Link &link, const Status &status) {
			if (status.state == State::closed)
				links.remove_if([&](const Link &each) { return &each == &link; });
			else if (hangs_up)
				link.close();
		};
	}

	void serve_connection(Request request)
	{
		if (rejects_or_ignores(request))
			return;
		const std::string behaviour(as_text(request.private_data()));
		connections_.emplace_back(std::move(request),
					  Connection::Handlers{status_handler(
						  connections_, behaviour.starts_with("hang up"))},
					  ConnectOptions{bytes_of(behaviour)});
	}

	void serve_channel(Request request)
	{
		if (rejects_or_ignores(request))
			return;
		const std::string behaviour(as_text(request.private_data()));
		Channel::Handlers handlers{status_handler(channels_, behaviour == "hang up")};
		handlers.on_message = [](Channel &channel, Bytes message) {
			if (channel.send(message) == Reason::ok && !channel.writable())
				channel.pause();
		};
		handlers.on_writable = [](Channel &channel) { channel.resume(); };
		Channel &channel = channels_.emplace_back(
			std::move(request), handlers,
			ChannelOptions{
				3, receive_depth, buffer_size, max_message, {bytes_of(behaviour)}});
		if (behaviour == "deaf")
			channel.pause();
	}

	Node node_;
	std::map<uint16_t, Echo> echoes_;
	Port release_port_;
	std::list<Request> ignored_;
	std::list<Connection> connections_;
	std::list<Channel> channels_;
	Listener for_channels_;
	Listener for_connections_;
};

} // namespace c2link::test
