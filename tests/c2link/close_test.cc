// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What the end of a channel proves, on the simulated network.
#include "pair.h"
#include "rogue.h"

namespace c2link::test {
namespace {

struct ClosingEnd {
	Channel::Handlers handlers()
	{
		return {.on_status = [this](Channel &, const Status &s) { reason = s.reason; },
			.on_message = [this](Channel &, Bytes) { received++; },
			.on_sent = [this](Channel &, uint64_t, Reason) { reported++; }};
	}

	void send(int count)
	{
		for (int i = 0; i < count; i++)
			sent += channel->send(as_bytes("x")) == Reason::ok;
	}

	bool ended_in_order() const
	{
		return reason == Reason::closed || reason == Reason::peer_closed;
	}

	std::optional<Channel> channel;
	Reason reason = Reason::ok;
	int sent = 0;
	int reported = 0;
	int received = 0;
};

struct ClosingPair {
	ClosingPair(uint64_t seed, const ChannelOptions &accept_options = {},
		    const ChannelOptions &call_options = {})
		: world(seed),
		  listener(world.add_host(), World::address(1, 7), Layer::channel,
			   [=, this](Request request) {
				   acceptor.channel.emplace(std::move(request), acceptor.handlers(),
							    accept_options);
			   })
	{
		world.latency = [] { return 1000us; };
		caller.channel.emplace(world.add_host(), listener.address(), caller.handlers(),
				       call_options);
		world.run_for(100ms);
	}

	World world;
	Listener listener;
	ClosingEnd acceptor;
	ClosingEnd caller;
};

enum class Fault : uint8_t { link_cut, connection_reset, closer_destroyed };

void close_with_fault(Fault fault, bool caller_closes, Duration delay)
{
	ClosingPair pair(delay.count());
	ClosingEnd &closer = caller_closes ? pair.caller : pair.acceptor;
	ClosingEnd &other = caller_closes ? pair.acceptor : pair.caller;
	closer.send(3);
	closer.channel->close();
	pair.world.run_for(500us);
	other.send(10);
	pair.world.run_for(delay);
	if (fault == Fault::link_cut)
		pair.world.cut(World::address(1, 0), 1s);
	else if (fault == Fault::connection_reset)
		pair.world.reset_a_connection();
	else
		closer.channel.reset();
	pair.world.run_for(20s);

	EXPECT_EQ(other.channel->state(), State::closed);
	EXPECT_EQ(other.reported, 10);
	if (closer.ended_in_order() || other.ended_in_order()) {
		EXPECT_EQ(closer.received, 10);
		EXPECT_EQ(other.received, 3);
	}
}

TEST(Close, AnOrderlyReasonProvesDelivery)
{
	for (const Fault fault :
	     {Fault::link_cut, Fault::connection_reset, Fault::closer_destroyed})
		for (const bool caller_closes : {false, true})
			for (Duration delay{}; delay <= 5ms && !HasFailure(); delay += 250us) {
				SCOPED_TRACE(testing::Message()
					     << "fault " << int(fault) << ", caller closes "
					     << caller_closes << ", after " << delay.count()
					     << " us");
				close_with_fault(fault, caller_closes, delay);
			}
}

TEST(Close, IsOrderlyAtBothEndsWhateverTheDepths)
{
	for (uint64_t seed = 1; seed <= seeds(100) && !HasFailure(); seed++) {
		SCOPED_TRACE(seed);
		World generator(seed);
		const auto options = [&] {
			return ChannelOptions{.receive_depth = uint32_t(1 + generator.random(4))};
		};
		const ChannelOptions accept_options = options();
		ClosingPair pair(seed, accept_options, options());
		const uint64_t closers = 1 + generator.random(3);
		pair.caller.send(int(generator.random(6)));
		pair.acceptor.send(int(generator.random(6)));
		if (closers & 1)
			pair.caller.channel->close();
		if (closers & 2)
			pair.acceptor.channel->close();
		// Well within the timeout of a close.
		pair.world.run_for(1s);

		EXPECT_TRUE(pair.caller.ended_in_order()) << describe(pair.caller.reason);
		EXPECT_TRUE(pair.acceptor.ended_in_order()) << describe(pair.acceptor.reason);
		EXPECT_EQ(pair.caller.received, pair.acceptor.sent);
		EXPECT_EQ(pair.acceptor.received, pair.caller.sent);
		EXPECT_TRUE(pair.world.violations.empty());
	}
}

// A caller disconnects on reading `done`, whether or not its own has left.
TEST(Close, AnAcceptorKeepsItsDoneUntilItHasTheCallers)
{
	using SegmentKind = wire::Header::Kind;
	World world(1);
	ClosingEnd acceptor;
	const Listener listener(
		world.add_host(), World::address(1, 7), Layer::channel, [&](Request request) {
			acceptor.channel.emplace(std::move(request), acceptor.handlers());
		});
	RogueChannel caller(world.add_host(), listener.address(), wire::encode({4, 64, 64}, {}));
	const auto send = [&](const wire::Header &header) {
		std::array<std::byte, wire::header_size> segment{};
		wire::encode(header, segment);
		caller.send(segment);
		world.run_for(100ms);
	};
	ASSERT_TRUE(world.run_until([&] { return caller.connected; }));

	send({SegmentKind::end, 4});
	EXPECT_EQ(caller.kinds_received, std::vector{SegmentKind::end});
	send({SegmentKind::done});
	EXPECT_EQ(caller.kinds_received, (std::vector{SegmentKind::end, SegmentKind::done}));
	EXPECT_FALSE(caller.end);

	// This caller never disconnects, but it has confirmed the delivery.
	world.run_for(10s);
	EXPECT_EQ(acceptor.reason, Reason::peer_closed);
}

} // namespace
} // namespace c2link::test
