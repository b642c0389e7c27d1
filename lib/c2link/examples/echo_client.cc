// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Usage: echo_client HOST PORT MESSAGE
#include <c2link/channel.h>

#include <cstdio>

int main(int argc, char **argv)
try {
	using namespace c2link;
	if (argc != 4)
		throw std::invalid_argument("expected HOST PORT MESSAGE");
	Loop loop;
	Channel::Handlers handlers;
	handlers.on_status = [&](Channel &server, const Status &status) {
		const Reason reason = status.state == State::connected
					      ? server.send(as_bytes(argv[3]))
					      : status.reason;
		if (reason == Reason::closed)
			loop.stop();
		else if (reason != Reason::ok)
			throw Error(reason, describe(reason));
	};
	handlers.on_message = [](Channel &server, Bytes message) {
		std::puts(std::string(as_text(message)).c_str());
		server.close();
	};
	const Channel server(loop, Address(argv[1], std::stoi(argv[2])), handlers);
	loop.run();
} catch (const std::exception &error) {
	std::fprintf(stderr, "echo_client: %s\n", error.what());
	return 1;
}
