// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Usage: echo_server [PORT]
#include <c2link/channel.h>

#include <cstdio>
#include <list>

int main(int argc, char **argv)
try {
	using namespace c2link;
	Loop loop;
	std::list<Channel> clients;
	Channel::Handlers handlers;
	handlers.on_message = [](Channel &client, Bytes message) {
		if (client.send(message) != Reason::ok)
			client.close();
		else if (!client.writable())
			client.pause();
	};
	handlers.on_writable = [](Channel &client) { client.resume(); };
	handlers.on_status = [&](Channel &client, const Status &status) {
		std::fprintf(stderr, "%s\n", status.detail.c_str());
		if (status.state == State::closed)
			clients.remove_if([&](const Channel &each) { return &each == &client; });
	};
	const auto accept = [&](Request request) {
		clients.emplace_back(std::move(request), handlers);
	};
	const Address address("0.0.0.0", argc > 1 ? std::stoi(argv[1]) : 7471);
	const Listener listener(loop, address, Layer::channel, accept);
	loop.run();
} catch (const std::exception &error) {
	std::fprintf(stderr, "echo_server: %s\n", error.what());
	return 1;
}
