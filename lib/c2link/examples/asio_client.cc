// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Usage: asio_client HOST PORT MESSAGE
//
// The echo client again, driven by Asio in place of Loop::run().
#include <c2link/channel.h>

#include <asio/io_context.hpp>
#include <asio/posix/stream_descriptor.hpp>
#include <unistd.h>

#include <cstdio>

namespace {

void dispatch_when_ready(asio::posix::stream_descriptor &descriptor, c2link::Loop &loop)
{
	descriptor.async_wait(asio::posix::descriptor_base::wait_read,
			      [&](const asio::error_code &error) {
				      if (error)
					      return;
				      loop.dispatch();
				      dispatch_when_ready(descriptor, loop);
			      });
}

} // namespace

int main(int argc, char **argv)
try {
	using namespace c2link;
	if (argc != 4)
		throw std::invalid_argument("expected HOST PORT MESSAGE");
	asio::io_context context;
	Loop loop;
	// Asio closes its descriptor, so it gets a copy.
	asio::posix::stream_descriptor descriptor(context, dup(loop.fd()));
	dispatch_when_ready(descriptor, loop);

	Channel::Handlers handlers;
	handlers.on_status = [&](Channel &server, const Status &status) {
		const Reason reason = status.state == State::connected
					      ? server.send(as_bytes(argv[3]))
					      : status.reason;
		if (reason == Reason::closed)
			context.stop();
		else if (reason != Reason::ok)
			throw Error(reason, describe(reason));
	};
	handlers.on_message = [](Channel &server, Bytes message) {
		std::puts(std::string(as_text(message)).c_str());
		server.close();
	};
	const Channel server(loop, Address(argv[1], std::stoi(argv[2])), handlers);
	context.run();
} catch (const std::exception &error) {
	std::fprintf(stderr, "asio_client: %s\n", error.what());
	return 1;
}
