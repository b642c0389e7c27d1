// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Sessions and channels on the simulated network: faults and races.
#include "pair.h"

#include <deque>
#include <set>

#include <c2link/channel.h>

namespace c2link::test {
namespace {

void exchange_under_faults(uint64_t seed)
{
	constexpr uint64_t rounds = 25;
	constexpr uint64_t burst = 12;
	Pair pair(seed, {.give_up_after = 500s, .port_capacity = 20'000});
	auto &[world, a, b] = pair;
	a.node->add_address(b.name, b.second);
	b.node->add_address(a.name, a.second);
	std::deque<Flow> flows;
	for (uint16_t port = 1; port <= 3; port++) {
		flows.emplace_back(*a.node, port, b.name, 41);
		flows.emplace_back(*b.node, port, a.name, 41);
	}
	for (uint64_t round = 0; round < rounds; round++) {
		for (Flow &flow : flows) {
			flow.send(burst);
			flow.reading = world.random(3) != 0;
			flow.read();
		}
		// Some faults strike in mid-transfer, and some in the midst of recovering.
		if (world.random(2))
			pair.both(SessionState::connected);
		world.run_for(Duration(world.random(world.random(2) ? 500 : 30'000)));
		pair.inject_fault();
	}
	for (Flow &flow : flows) {
		flow.reading = true;
		flow.read();
	}
	for (const Flow &flow : flows)
		ASSERT_TRUE(world.run_until([&] { return flow.sent == rounds * burst; }));
	a.node->close(b.name);
	world.run_for(Duration(world.random(2000)));
	world.reset_a_connection();
	ASSERT_TRUE(pair.both(SessionState::finished));
	for (const Flow &flow : flows)
		EXPECT_EQ(flow.received, rounds * burst);
	for (const Host *host : {&a, &b}) {
		EXPECT_EQ(host->count(SessionState::init), 1U);
		EXPECT_EQ(host->count(SessionState::failed), 0U) << host->reports.back().detail;
		EXPECT_GT(host->count(SessionState::error), 0U);
	}
	EXPECT_EQ(world.open_connections(), 0U);
}

TEST(Faults, EachDatagramArrivesOnceAndInOrder)
{
	for (uint64_t seed = 1; seed <= seeds(10) && !HasFailure(); seed++) {
		SCOPED_TRACE(seed);
		exchange_under_faults(seed);
	}
}

TEST(Faults, OpeningAtOnceMakesOneSession)
{
	for (uint64_t seed = 1; seed <= seeds(100) && !HasFailure(); seed++) {
		SCOPED_TRACE(seed);
		Pair pair(seed);
		Flow one(*pair.a.node, 1, pair.b.name);
		Flow other(*pair.b.node, 1, pair.a.name);
		(seed % 2 ? one : other).send(3);
		pair.world.run_for(Duration(pair.world.random(200)));
		(seed % 2 ? other : one).send(3);
		pair.world.run_for(2s);
		EXPECT_EQ(one.received + other.received, 6U);
		EXPECT_EQ(pair.a.reports.size() + pair.b.reports.size(), 4U);
		EXPECT_EQ(pair.world.open_connections(), 2U);
	}
}

TEST_F(Established, StaysUpWhileIdle)
{
	world.run_for(100s);
	EXPECT_EQ(a.count(SessionState::error) + b.count(SessionState::error), 0U);
}

TEST_F(Established, MovesToTheOtherAddress)
{
	a.node->add_address(b.name, b.second);
	world.cut(b.name, 1h);
	from.send(5);
	EXPECT_TRUE(world.run_until([&] { return to.received == 6; }, 20s));
}

TEST_F(Established, FindsADeadPeerAndGivesUp)
{
	world.cut(b.name, 100s);
	ASSERT_TRUE(world.run_until([&] { return a.is(SessionState::error); }, 4s));
	EXPECT_EQ(a.reports.back().reason, Reason::timed_out);
	from.send(5);
	EXPECT_FALSE(world.run_until([&] { return a.is(SessionState::finished); }, 59s));
	ASSERT_TRUE(world.run_until([&] { return a.is(SessionState::finished); }, 2s));
	EXPECT_EQ(a.count(SessionState::failed), 1U);
	EXPECT_EQ(a.reports.back().unacknowledged, 5U);
}

TEST_F(Established, IsReplacedWhenTheRestartedPeerCallsFirst)
{
	world.cut(b.name, 1ms);
	a.node.emplace(a.loop, a.name);
	world.run_for(2ms);
	to.reading = false;
	ASSERT_EQ(Port(*a.node, 1).send(b.name, 1, {}), Reason::ok);
	ASSERT_TRUE(world.run_until([&] { return b.count(SessionState::connected) == 2; }, 1s));
	EXPECT_EQ(b.reports[2].state, SessionState::failed);
	EXPECT_EQ(b.reports[2].reason, Reason::peer_restarted);
	EXPECT_EQ(b.reports.back().session, 2U);
}

TEST_F(Established, RefusesSendsWhileClosing)
{
	a.node->close(b.name);
	from.send(1);
	EXPECT_EQ(from.last_refusal, Reason::closed);
	ASSERT_TRUE(both(SessionState::finished));
	EXPECT_EQ(b.reports[2].reason, Reason::peer_closed);
}

TEST(Faults, NoPortIsReportedAcrossAReconnection)
{
	for (Duration delay{}; delay < 3ms && !HasFailure(); delay += 100us) {
		SCOPED_TRACE(delay.count());
		Pair pair(delay.count());
		auto &[world, a, b] = pair;
		world.latency = [] { return 1000us; };
		Port port(*a.node, 1);
		ASSERT_EQ(port.send(b.name, 98, {}), Reason::ok);
		world.run_for(200ms);
		ASSERT_EQ(std::exchange(a.missing_ports, {}), std::vector<uint16_t>{98});

		ASSERT_EQ(port.send(b.name, 99, {}), Reason::ok);
		world.run_for(delay);
		ASSERT_TRUE(world.reset_a_connection());
		world.run_for(10s);
		EXPECT_EQ(a.count(SessionState::connected), 2U);
		EXPECT_EQ(a.node->unacknowledged(b.name), 0U);
		// The notice for port 98 was known to have arrived, so it is not repeated.
		EXPECT_EQ(std::set(a.missing_ports.begin(), a.missing_ports.end()),
			  std::set<uint16_t>{99});
	}
}

class OneBuffer : public testing::Test {
protected:
	void SetUp() override
	{
		// The handler takes the buffer and drops it, as one with nothing to send would.
		const auto on_writable = [this](Channel &self) {
			wakes++;
			EXPECT_TRUE(self.acquire());
		};
		sender.emplace(world.add_host(), listener.address(),
			       Channel::Handlers{.on_writable = on_writable},
			       ChannelOptions{.send_depth = 1});
		world.run_for(1s);
	}

	World world{1};
	Listener listener{world.add_host(), World::address(1, 7), Layer::channel,
			  [this](Request request) {
				  receiver.emplace(std::move(request), Channel::Handlers());
			  }};
	std::optional<Channel> receiver;
	std::optional<Channel> sender;
	int wakes = 0;
};

TEST_F(OneBuffer, WakesARefusedSenderOnceWhenItIsDropped)
{
	const std::vector<std::function<bool()>> refusals{
		[&] { return sender->send(as_bytes("x")) == Reason::would_block; },
		[&] { return !sender->acquire(); }, [&] { return !sender->writable(); }};
	for (const auto &is_refused : refusals) {
		std::optional<Buffer> buffer = sender->acquire();
		ASSERT_TRUE(is_refused());
		buffer.reset();
		EXPECT_EQ(wakes, 0) << "a handler ran outside the loop";
		world.run_until([&] { return wakes > 1; }, 1s);
		EXPECT_EQ(std::exchange(wakes, 0), 1);
	}
}

TEST_F(OneBuffer, MayOutliveItsChannel)
{
	std::optional<Buffer> buffer = sender->acquire();
	ASSERT_FALSE(sender->writable());
	sender.reset();
	buffer.reset();
	world.run_for(1s);
	EXPECT_EQ(wakes, 0);
}

TEST(Faults, APeerThatGaveUpIsNotTakenForRestarted)
{
	World world(1);
	Host patient(world, 1, {});
	Host hasty(world, 2, {.give_up_after = 1s});
	ASSERT_EQ(Port(*patient.node, 1).send(hasty.name, 1, {}), Reason::ok);
	world.run_for(1s);
	world.cut(hasty.name, 10s);
	ASSERT_TRUE(world.run_until([&] { return patient.is(SessionState::finished); }));
	EXPECT_EQ(patient.reports.back().reason, Reason::session_lost);
}

TEST(Faults, ASlowControlLaneCannotOverfillAPort)
{
	Pair pair;
	pair.world.latency = [lanes = 0]() mutable { return lanes++ == 0 ? 300'000us : 5us; };
	Flow from(*pair.a.node, 1, pair.b.name, 1);
	Flow to(*pair.b.node, 1, pair.a.name, 1);
	to.reading = false;
	from.send(100);
	pair.world.run_for(20s);
	EXPECT_EQ(from.last_refusal, Reason::stalled);
	EXPECT_TRUE(pair.b.is(SessionState::connected)) << pair.b.reports.back().detail;
	to.reading = true;
	to.read();
	EXPECT_TRUE(pair.world.run_until([&] { return to.received == 100; }));
	// If a late keepalive had broken the slow lane, a fast one would have replaced it.
	EXPECT_EQ(pair.a.count(SessionState::error) + pair.b.count(SessionState::error), 0U);
}

TEST(Faults, SessionsAreLimited)
{
	Pair pair(1, {.max_sessions = 1});
	Host third(pair.world, 3, {});
	Port port(*pair.a.node, 1);
	ASSERT_EQ(port.send(pair.b.name, 1, {}), Reason::ok);
	EXPECT_EQ(port.send(third.name, 1, {}), Reason::no_resources);
	ASSERT_EQ(Port(*third.node, 1).send(pair.a.name, 1, {}), Reason::ok);
	ASSERT_TRUE(pair.world.run_until([&] { return third.is(SessionState::finished); }));
	EXPECT_EQ(third.reports.back().detail, "the peer has reached its max_sessions");
}

TEST(Faults, ANodeMayBeDestroyedByAHandler)
{
	Pair pair;
	Flow from(*pair.a.node, 1, pair.b.name);
	Port port(*pair.b.node, 1, {[&](Port &) { pair.b.node.reset(); }});
	from.send(1);
	ASSERT_TRUE(pair.world.run_until([&] { return pair.a.is(SessionState::error); }));
	EXPECT_TRUE(port.receive());
	EXPECT_EQ(port.send(pair.a.name, 1, {}), Reason::closed);
}

TEST(Faults, RetriesBackOffUntilTheListenerIsBack)
{
	World world(1);
	world.latency = [] { return 0us; };
	Loop &loop = world.add_host();
	std::optional<Connection> accepted;
	const Listener listener(
		world.add_host(), World::address(2, 1), Layer::connection, [&](Request request) {
			accepted.emplace(std::move(request), Connection::Handlers());
		});
	world.remove_device(2, 1s);
	std::vector<int64_t> times;
	const auto record = [&, start = world.now()](Connection &, const Status &) {
		times.push_back((world.now() - start) / 1ms);
	};
	const Connection connection(loop, listener.address(), {record},
				    {.retries = 9, .backoff = 100ms, .max_backoff = 400ms});
	world.run_for(500ms);
	EXPECT_FALSE(listener.listening());
	world.run_for(10s);
	EXPECT_EQ(connection.state(), State::connected);
	EXPECT_EQ(times, (std::vector<int64_t>{0, 100, 300, 700, 1100}));
}

} // namespace
} // namespace c2link::test
