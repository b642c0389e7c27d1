// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A libFuzzer target. The first byte picks the parsers alone, a live channel or a live session.
#include "rogue.h"
#include "simulation.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace c2link::test {
namespace {

void require_that(bool condition, const char *claim)
{
	if (!condition) {
		std::fprintf(stderr, "check failed: %s\n", claim);
		std::abort();
	}
}

uint8_t take_byte(Bytes &input)
{
	if (input.empty())
		return 0;
	const auto byte = static_cast<uint8_t>(input.front());
	input = input.subspan(1);
	return byte;
}

Bytes take_piece(Bytes &input)
{
	const size_t wanted = take_byte(input);
	const Bytes piece = input.first(std::min(wanted, input.size()));
	input = input.subspan(piece.size());
	return piece;
}

void round_trip(Bytes input, const std::function<std::vector<std::byte>()> &parse_and_encode)
{
	try {
		const std::vector<std::byte> again = parse_and_encode();
		require_that(again.size() <= input.size() &&
				     std::equal(again.begin(), again.end(), input.begin()),
			     "what parses encodes to the same bytes");
	} catch (const Error &error) {
		require_that(error.reason() == Reason::protocol_error ||
				     error.reason() == Reason::version_mismatch,
			     "a parser blames the peer");
	}
}

void fuzz_parsers(Bytes input)
{
	round_trip(input, [&] { return wire::encode(wire::parse_frame(input)); });
	round_trip(input, [&] { return wire::encode(wire::parse_invitation(input)); });
	round_trip(input, [&] {
		const wire::ParsedPrivateData parsed = wire::parse_private_data(input);
		return wire::encode(parsed.parameters, parsed.private_data);
	});
	round_trip(input, [&] {
		std::vector<std::byte> bytes(wire::header_size);
		wire::encode(wire::parse_header(input), bytes);
		return bytes;
	});
}

void fuzz_channel(Bytes input)
{
	constexpr uint32_t max_message = 300;
	World world(1);
	int unfinished = 0;
	Channel::Handlers handlers;
	handlers.on_message = [&](Channel &self, Bytes message) {
		require_that(message.size() <= max_message, "messages keep to the limit");
		unfinished += self.send(message) == Reason::ok;
	};
	handlers.on_sent = [&](Channel &, uint64_t, Reason) { unfinished--; };
	std::optional<Channel> victim;
	const Listener listener(world.add_host(), World::address(1, 1), Layer::channel,
				[&](Request request) {
					victim.emplace(std::move(request), handlers,
						       ChannelOptions{2, 4, 128, max_message});
				});
	RogueChannel rogue(world.add_host(), listener.address(), wire::encode({4, 64, 1000}, {}));
	world.run_until([&] { return rogue.connected; });
	for (uint32_t i = 0; i < RogueChannel::most_segments && !input.empty() && !rogue.end; i++) {
		rogue.send(take_piece(input));
		world.run_for(50ms);
	}
	victim->close();
	world.run_for(10s);
	require_that(victim->state() == State::closed && unfinished == 0,
		     "each send completes once");
}

void fuzz_session(Bytes input)
{
	World world(1);
	SessionState last = SessionState::created;
	Node node(world.add_host(), World::address(1, 1),
		  {[&](const SessionStatus &status) { last = status.state; }},
		  {.give_up_after = 1s, .port_capacity = 200});
	Port port(node, 1);
	const Address name = World::address(2, 1);
	{
		RogueNode rogue(world.add_host(), name, node.address());
		world.run_until([&] { return last == SessionState::connected; });
		require_that(port.send(name, 1, {}) == Reason::ok,
			     "a new session takes a datagram");
		for (int i = 0; i < 32 && !input.empty(); i++) {
			const uint8_t action = take_byte(input) % 4;
			if (action == 0)
				(void)rogue.control.send(take_piece(input));
			else if (action == 1)
				(void)rogue.data->send(take_piece(input));
			else if (action == 2)
				rogue.data_core().mail(*rogue.their_mailbox,
						       wire::encode(wire::Ack{take_byte(input),
									      take_byte(input)}));
			else
				port.receive();
			world.run_for(50ms);
		}
	}
	world.run_for(20s);
	require_that(last == SessionState::finished, "a session ends once its peer has gone");
}

} // namespace
} // namespace c2link::test

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	using namespace c2link::test;
	c2link::Bytes input = std::as_bytes(std::span(data, size));
	constexpr std::array targets{fuzz_parsers, fuzz_channel, fuzz_session};
	const auto target = targets[take_byte(input) % targets.size()];
	target(input);
	return 0;
}
