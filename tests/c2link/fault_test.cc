// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Sessions and channels on the simulated network: faults, races and bad peers.
#include "rogue.h"
#include "simulation.h"
#include "traffic.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

namespace c2link::test {
namespace {

using Kind = wire::Frame::Kind;

// C2LINK_SEEDS multiplies the number of runs.
uint64_t seeds(uint64_t usual)
{
	const char *factor = std::getenv("C2LINK_SEEDS");
	return usual * (factor ? std::stoul(factor) : 1);
}

struct Host {
	Host(World &world, int number, NodeOptions options)
		: loop(world.add_host()), name(World::address(number, 7000)),
		  second(World::address(number, 7000, true))
	{
		options.other_addresses = {second};
		node.emplace(loop, name, Node::Handlers{[this](const SessionStatus &status) {
				     reports.push_back(status);
			     }},
			     options);
	}

	size_t count(SessionState state) const
	{
		return std::ranges::count(reports, state, &SessionStatus::state);
	}
	bool is(SessionState state) const
	{
		return !reports.empty() && reports.back().state == state;
	}

	Loop &loop;
	Address name;
	Address second;
	std::vector<SessionStatus> reports;
	std::optional<Node> node;
};

struct Pair {
	explicit Pair(uint64_t seed = 1, const NodeOptions &options = {})
		: world(seed), a(world, 1, options), b(world, 2, options)
	{
	}
	Pair(const Pair &) = delete;
	Pair &operator=(const Pair &) = delete;
	~Pair() { EXPECT_TRUE(world.violations.empty()) << world.violations.front(); }

	bool both(SessionState state)
	{
		return world.run_until([&] { return a.is(state) && b.is(state); });
	}

	void inject_fault()
	{
		const int victim = 1 + static_cast<int>(world.random(2));
		const Duration time(world.random(world.random(3) ? 5'000 : 6'000'000));
		const uint64_t kind = world.random(4);
		if (kind == 0)
			world.cut(World::address(victim, 0, world.random(2)), time);
		else if (kind == 1)
			world.remove_device(victim, time);
		else
			world.reset_a_connection();
	}

	World world;
	Host a;
	Host b;
};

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

// A session that has carried one datagram.
class Established : public testing::Test, protected Pair {
protected:
	void SetUp() override
	{
		from.send(1);
		ASSERT_TRUE(world.run_until([&] { return a.node->unacknowledged(b.name) == 0; }));
	}

	Flow from{*a.node, 1, b.name};
	Flow to{*b.node, 1, a.name};
};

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

std::vector<std::byte> hex(std::string_view text)
{
	std::vector<std::byte> bytes;
	for (size_t i = 0; i < text.size(); i += text[i] == ' ' ? 1 : 2)
		if (text[i] != ' ')
			bytes.push_back(
				std::byte(std::stoi(std::string(text.substr(i, 2)), nullptr, 16)));
	return bytes;
}

// Written from Documentation/c2link.md.
TEST(Wire, IsAsDocumented)
{
	const auto is = [](const auto &bytes, std::string_view text) {
		return std::ranges::equal(bytes, hex(text));
	};
	EXPECT_TRUE(is(wire::encode({32, 4096, 65536}, hex("aa")),
		       "63326c6b 01 01 0020 00001000 00010000 aa"));
	std::array<std::byte, wire::header_size> header{};
	wire::encode({wire::Header::Kind::first, 3, 258}, header);
	EXPECT_TRUE(is(header, "02 00 0003 00000102"));
	EXPECT_TRUE(is(wire::encode({wire::Invitation::Lane::data, 5, 6}),
		       "01 02 0000000000000005 0000000000000006"));
	EXPECT_TRUE(
		is(wire::encode({Kind::hello, World::address(1, 2), Address("2001:db8::3", 4), 5, 6,
				 7, 8}),
		   "01 00000000000000000000ffffc0000201 0002 20010db8000000000000000000000003 0004"
		   "0000000000000007 0000000000000005 0000000000000006 0000000000000008"));
	EXPECT_TRUE(is(
		wire::encode(
			{.kind = Kind::notice, .notice = wire::Frame::Notice::resume, .port = 9}),
		"06 02 0009"));
	std::vector<std::byte> batch = wire::encode({.kind = Kind::batch, .sequence = 1});
	wire::append(batch, {2, 3, hex("bb")});
	EXPECT_TRUE(is(batch, "09 0000000000000001 0002 0003 00000001 bb"));
	EXPECT_TRUE(is(wire::encode(wire::Ack{1, 0}),
		       "0000000000000001 0000000000000000 9e3779b97f4a7c15"));
}

TEST(BadPeer, EndsAChannelWithTheCause)
{
	const std::vector<std::pair<std::vector<const char *>, const char *>> cases{
		{{"02"}, "cut short"},
		{{"09 00 0000 00000000"}, "unknown kind"},
		{{"02 01 0000 00000000"}, "reserved bits"},
		{{"02 00 0000 00000001 aabb"}, "longer than its message"},
		{{"02 00 0000 7fffffff"}, "max_message is 1048576"},
		{{"03 00 0000 00000000 aa"}, "out of turn"},
		{{"02 00 0000 00000002 aa", "03 00 0000 00000000 bbcc"}, "beyond the end"},
		{{"01 00 0002 00000000"}, "more credits"},
		{{"05 00 0000 00000000"}, "out of turn"},
		{std::vector(4, +"02 00 0000 00000000"), "without a credit"},
	};
	for (const auto &[segments, cause] : cases) {
		World world(1);
		std::string detail;
		std::optional<Channel> victim;
		const Listener listener(
			world.add_host(), World::address(1, 1), Layer::channel,
			[&](Request request) {
				const auto record = [&](Channel &, const Status &status) {
					detail = status.detail;
				};
				victim.emplace(
					std::move(request),
					Channel::Handlers{
						record, [](Channel &self, Bytes) { self.pause(); }},
					ChannelOptions{.receive_depth = 2});
			});
		RogueChannel rogue(world.add_host(), listener.address(),
				   wire::encode(wire::Greeting(), {}));
		ASSERT_TRUE(world.run_until([&] { return rogue.connected; }));
		for (const char *segment : segments)
			rogue.send(hex(segment));
		world.run_for(1s);
		EXPECT_EQ(victim->state(), State::closed) << cause;
		EXPECT_NE(detail.find(cause), std::string::npos) << detail;
	}
}

TEST(BadPeer, OfAnotherVersionIsToldSo)
{
	World world(1);
	const auto later = hex("63326c6b 02 00 0020 00001000 00010000");
	const Listener ours(world.add_host(), World::address(1, 1), Layer::channel,
			    [](Request) { FAIL(); });
	Loop &loop = world.add_host();
	const RogueChannel caller(loop, ours.address(), later);
	const Listener theirs(loop, World::address(2, 1), Layer::connection,
			      [&](Request request) { request.reject(later); });
	Reason reason = Reason::ok;
	const Channel channel(world.add_host(), theirs.address(),
			      {[&](Channel &, const Status &status) { reason = status.reason; }});
	world.run_for(1s);
	EXPECT_NO_THROW(wire::parse_greeting(caller.reject_data));
	EXPECT_EQ(reason, Reason::version_mismatch);
}

class BadNode : public Established {
protected:
	// Returns why the session failed.
	std::string outcome_of(const std::function<void(RogueNode &)> &mischief)
	{
		RogueNode rogue(loop_, World::address(3, 1), b.name, ++sessions_);
		EXPECT_TRUE(world.run_until([&] { return rogue.their_mailbox.has_value(); }));
		world.run_for(100ms);
		mischief(rogue);
		world.run_for(1s);
		from.send(1);
		EXPECT_TRUE(world.run_until([&] { return to.received == from.sent; }));
		EXPECT_EQ(a.count(SessionState::error), 0U);
		return b.is(SessionState::finished) ? b.reports.back().detail : "no failure";
	}

	std::string outcome_of_data(std::string_view frame)
	{
		return outcome_of([&](RogueNode &rogue) {
			EXPECT_EQ(rogue.data->send(hex(frame)), Reason::ok);
		});
	}

	void flood(RogueNode &rogue, uint64_t batches)
	{
		for (uint64_t sequence = 1; sequence <= batches; sequence++) {
			std::vector<std::byte> batch =
				wire::encode({.kind = Kind::batch, .sequence = sequence});
			wire::append(batch, {1, 2, std::vector<std::byte>(max_datagram)});
			if (rogue.data->send(batch) == Reason::closed)
				return;
			world.run_until([&] { return rogue.data->writable(); }, 1s);
		}
	}

private:
	Loop &loop_ = world.add_host();
	uint64_t sessions_ = 0;
};

TEST_F(BadNode, FailsOnlyItsOwnSession)
{
	EXPECT_EQ(outcome_of_data("09 0000000000000002"), "the peer skipped a batch");
	EXPECT_EQ(outcome_of_data("09 0000000000000001 0001 0001 00000002 aa"),
		  "the peer sent a datagram that is cut short");
	EXPECT_EQ(outcome_of_data("09 0000000000000001 0001 0001 00010001"),
		  "the peer sent a datagram that is too large");
	EXPECT_EQ(outcome_of_data("07"), "the peer sent a frame out of turn");
	EXPECT_EQ(outcome_of([](RogueNode &rogue) {
			  rogue.data_core().mail(*rogue.their_mailbox,
						 wire::encode(wire::Ack{1, 0}));
			  // Any frame makes the node look at its mailbox.
			  RogueNode::send(*rogue.data, {.kind = Kind::batch, .sequence = 1});
		  }),
		  "the peer acknowledged a batch that was not sent");
}

TEST_F(BadNode, CannotFillMemory)
{
	Port unread(*b.node, 2);
	EXPECT_EQ(outcome_of([&](RogueNode &rogue) { flood(rogue, 40); }),
		  "the peer went on sending to a stalled port");
	size_t held = 0;
	while (const auto datagram = unread.receive())
		held += datagram->bytes.size();
	EXPECT_LE(held, NodeOptions().port_capacity + max_datagram + wire::window);
}

// The fuzzer's target, on random changes to frames that are nearly right.
TEST(BadPeer, SurvivesSeededNoise)
{
	World dice(1);
	const std::vector<const char *> starts{
		"00 09 0000000000000001 0001 0001 00000001 aa",
		"00 63326c6b 01 01 0020 00001000 00010000 aa",
		"01 09 02 00 0001 00000002 aa 09 03 00 0000 00000000 bb 08 04 00 0000 00000000",
		"02 01 12 09 0000000000000001 0001 0001 00000001 aa 00 04 06 01 0001 00 01 07",
	};
	for (uint64_t run = 0; run < seeds(400); run++) {
		std::vector<std::byte> input = hex(starts[run % starts.size()]);
		for (uint64_t changes = dice.random(3); changes > 0; changes--)
			input[dice.random(input.size())] =
				std::byte(dice.random(dice.random(2) ? 10 : 256));
		// It aborts if anything is amiss.
		EXPECT_NO_THROW(LLVMFuzzerTestOneInput(
			reinterpret_cast<const uint8_t *>(input.data()), input.size()));
	}
}

} // namespace
} // namespace c2link::test
