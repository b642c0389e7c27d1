// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What must hold on every device, and on the simulated one.
#include "partner.h"
#include "rogue.h"
#include "traffic.h"

#include <gtest/gtest.h>

namespace c2link::test {
namespace {

class Common : public testing::Test {
protected:
	Address at(Partner::Service service) const
	{
		return Partner::at(testbed->there(), service);
	}
	bool await(const std::function<bool()> &done) { return testbed->run_until(done, 60s); }
	void idle(Duration time)
	{
		testbed->run_until([] { return false; }, time);
	}

	auto recorder()
	{
		return [this](auto &, const Status &status) { statuses.push_back(status); };
	}

	Status await_state(State state)
	{
		if (!await([&] { return !statuses.empty() && statuses.back().state >= state; }) ||
		    statuses.back().state != state)
			throw std::runtime_error(statuses.empty() ? "no status"
								  : statuses.back().detail);
		return statuses.back();
	}

	std::unique_ptr<Testbed> testbed = Testbed::make();
	Loop &loop = testbed->loop();
	std::vector<Status> statuses;
};

using Connections = Common;

TEST_F(Connections, AreMadeAndClosed)
{
	Connection connection(loop, at(Partner::connections), {recorder()}, {bytes_of("hello")});
	EXPECT_TRUE(as_text(await_state(State::connected).private_data).starts_with("hello"));
	connection.close();
	EXPECT_EQ(await_state(State::closed).reason, Reason::closed);
	EXPECT_EQ(statuses.size(), 2U);
}

TEST_F(Connections, HearOfThePeersEnd)
{
	const Connection connection(loop, at(Partner::connections), {recorder()},
				    {bytes_of("hang up")});
	EXPECT_EQ(await_state(State::closed).reason, Reason::disconnected);
}

TEST_F(Connections, CarryPrivateDataUpToTheLimit)
{
	const size_t limit = testbed->limits(Layer::connection).connect;
	const Connection fits(loop, at(Partner::connections), {recorder()}, {pattern(limit)});
	Status status = await_state(State::connected);
	ASSERT_GE(status.private_data.size(), limit);
	status.private_data.resize(limit);
	EXPECT_TRUE(status.private_data == pattern(limit));

	const Connection exceeds(loop, at(Partner::connections), {recorder()},
				 {pattern(limit + 1)});
	status = await_state(State::closed);
	EXPECT_EQ(status.reason, Reason::too_large);
	EXPECT_TRUE(status.detail.ends_with("limit of " + std::to_string(limit))) << status.detail;
}

TEST_F(Connections, AreRejectedWithData)
{
	const size_t limit = testbed->limits(Layer::connection).reject;
	const Connection connection(loop, at(Partner::connections), {recorder()},
				    {bytes_of("reject")});
	const Status status = await_state(State::closed);
	EXPECT_EQ(status.reason, limit ? Reason::rejected : Reason::refused);
	EXPECT_TRUE(status.private_data == pattern(limit));
}

TEST_F(Connections, TimeOut)
{
	const Connection connection(loop, at(Partner::connections), {recorder()},
				    {bytes_of("ignore"), 300ms});
	EXPECT_EQ(await_state(State::closed).reason, Reason::timed_out);
}

TEST_F(Connections, RetryAsOftenAsAsked)
{
	const Connection connection(loop, at(Partner::nothing), {recorder()},
				    {.retries = 2, .backoff = 10ms});
	EXPECT_EQ(await_state(State::closed).reason, Reason::refused);
	ASSERT_EQ(statuses.size(), 3U);
	EXPECT_EQ(statuses[1].state, State::retrying);
}

TEST_F(Connections, CannotShareAnAddress)
{
	const Listener first(loop, testbed->here(), Layer::connection, {});
	try {
		const Listener second(loop, first.address(), Layer::connection, {});
		FAIL();
	} catch (const Error &error) {
		EXPECT_EQ(error.reason(), Reason::address_in_use);
	}
}

class Channels : public Common {
protected:
	void open(std::string_view behaviour, ChannelOptions options = {})
	{
		options.connection.private_data = bytes_of(behaviour);
		channel.emplace(loop, at(Partner::channels), handlers, options);
		EXPECT_EQ(as_text(await_state(State::connected).private_data), behaviour);
	}

	void send(Bytes message)
	{
		ASSERT_TRUE(await([&] { return channel->writable(); }));
		ASSERT_EQ(channel->send(message, sends++), Reason::ok);
	}

	void fill()
	{
		for (uint64_t before = UINT64_MAX; sends != before; idle(200ms))
			for (before = sends; channel->send(pattern(100), sends) == Reason::ok;)
				sends++;
	}

	std::vector<std::vector<std::byte>> messages;
	std::vector<Reason> outcomes;
	uint64_t sends = 0;
	Channel::Handlers handlers{
		.on_status = recorder(),
		.on_message =
			[this](Channel &, Bytes bytes) {
				messages.emplace_back(bytes.begin(), bytes.end());
			},
		.on_sent =
			[this](Channel &, uint64_t tag, Reason reason) {
				EXPECT_EQ(tag, outcomes.size());
				EXPECT_EQ(statuses.back().state, State::connected);
				outcomes.push_back(reason);
			}};
	std::optional<Channel> channel;
};

TEST_F(Channels, EchoEverySizeInOrder)
{
	constexpr size_t buffer = Partner::buffer_size;
	const std::vector<size_t> sizes{0,	    1,		72,	    73,
					120,	    121,	buffer - 1, buffer,
					buffer + 1, 2 * buffer, 4097,	    Partner::max_message,
					5};
	for (const uint32_t depth : {1, 2, 32}) {
		statuses.clear();
		messages.clear();
		outcomes.clear();
		sends = 0;
		open("echo", {depth, depth});
		for (const size_t size : sizes)
			send(pattern(size, size));
		ASSERT_TRUE(await([&] {
			return messages.size() == sizes.size() && outcomes.size() == sends;
		}));
		for (size_t i = 0; i < sizes.size(); i++)
			EXPECT_TRUE(messages[i] == pattern(sizes[i], sizes[i]) &&
				    outcomes[i] == Reason::ok)
				<< sizes[i];
	}
}

// Those that one handler sends are posted together, once the first two have set up the landing
// buffers.
TEST_F(Channels, EchoLongMessagesThatHandlersSend)
{
	constexpr uint64_t count = 12;
	const auto message = [](uint64_t index) { return pattern(40'000 + 37 * index, index); };
	handlers.on_writable = [&](Channel &self) {
		while (sends < count && self.send(message(sends), sends) == Reason::ok)
			sends++;
	};
	open("echo");
	send(message(0));
	ASSERT_TRUE(await([&] { return messages.size() == count; }));
	for (uint64_t index = 0; index < count; index++)
		EXPECT_TRUE(messages[index] == message(index)) << index;
}

TEST_F(Channels, SendBuffersFilledInPlace)
{
	open("echo", {.send_depth = 2});
	// The second is more than the partner's buffers hold.
	for (const size_t size : {100, 4096}) {
		ASSERT_TRUE(await([&] { return outcomes.size() == sends; }));
		std::optional<Buffer> buffer = channel->acquire();
		const std::optional<Buffer> unused = channel->acquire();
		ASSERT_TRUE(buffer && unused && !channel->acquire());
		std::memcpy(buffer->bytes().data(), pattern(size).data(), size);
		EXPECT_EQ(channel->send(*buffer, 4097), Reason::too_large);
		EXPECT_EQ(channel->send(*buffer, size, sends++), Reason::ok);
		EXPECT_THROW((void)channel->send(*buffer, size), Error);
		ASSERT_TRUE(await([&] { return messages.size() == sends; }));
		EXPECT_TRUE(messages.back() == pattern(size));
	}
	const std::optional<Buffer> survivor = channel->acquire();
	channel.reset();
	survivor->bytes().back() = {};
}

TEST_F(Channels, RefuseWhatCannotBeSent)
{
	EXPECT_THROW(Channel(loop, at(Partner::channels), {}, {.send_depth = 0}), Error);
	EXPECT_EQ(Channel(loop, at(Partner::channels), {}).send({}), Reason::not_connected);
	open("echo");
	EXPECT_EQ(channel->max_message(), Partner::max_message);
	EXPECT_EQ(channel->send(pattern(Partner::max_message + 1)), Reason::too_large);
	channel->close();
	EXPECT_EQ(channel->send({}), Reason::closed);
}

TEST_F(Channels, StopAtTheCreditsAndCompleteEachSendOnClose)
{
	open("deaf", {.send_depth = 4, .connection = {.timeout = 1s}});
	fill();
	EXPECT_EQ(sends, Partner::receive_depth + 4);
	EXPECT_EQ(channel->send({}), Reason::would_block);
	channel->close();
	EXPECT_EQ(await_state(State::closed).reason, Reason::timed_out);
	std::vector<Reason> expected(Partner::receive_depth, Reason::ok);
	expected.resize(sends, Reason::timed_out);
	EXPECT_TRUE(outcomes == expected);
}

TEST_F(Channels, PassBackPressureAlong)
{
	bool told = false;
	handlers.on_writable = [&](Channel &) { told = true; };
	open("echo", {4, 4});
	channel->pause();
	fill();
	EXPECT_TRUE(messages.empty() && !channel->writable());
	told = false;
	channel->resume();
	EXPECT_TRUE(await([&] { return told && messages.size() == sends; }));
}

TEST_F(Channels, DeliverBothWaysBeforeClosing)
{
	open("echo");
	send(pattern(10));
	send(pattern(Partner::max_message));
	channel->close();
	EXPECT_EQ(await_state(State::closed).reason, Reason::closed);
	EXPECT_EQ(messages.size(), 2U);
	EXPECT_TRUE(outcomes == std::vector(2, Reason::ok));
}

TEST_F(Channels, TellAnOrderlyEndByThePeer)
{
	channel.emplace(loop, at(Partner::channels), handlers,
			ChannelOptions{.connection = {bytes_of("hang up")}});
	EXPECT_EQ(await_state(State::closed).reason, Reason::peer_closed);
}

TEST_F(Channels, AreRejectedWithData)
{
	const size_t limit = testbed->limits(Layer::channel).reject;
	channel.emplace(
		loop, at(Partner::channels), handlers,
		ChannelOptions{.connection = {.private_data = bytes_of("reject"), .retries = 1}});
	const Status status = await_state(State::closed);
	EXPECT_TRUE(status.private_data == pattern(limit));
	EXPECT_EQ(statuses.size(), limit ? 1U : 2U);
}

TEST_F(Channels, MayBeDestroyedByTheirHandlers)
{
	int calls = 0;
	handlers.on_message = [&](Channel &, Bytes bytes) {
		channel.reset();
		calls += bytes.front() == pattern(1).front();
	};
	open("echo");
	for (int i = 0; i < 3; i++)
		send(pattern(1));
	ASSERT_TRUE(await([&] { return !channel; }));
	idle(100ms);
	EXPECT_EQ(calls, 1);
	EXPECT_EQ(statuses.size(), 1U);
}

TEST_F(Channels, SurviveAHandlerThatThrows)
{
	handlers.on_message = [record = handlers.on_message](Channel &self, Bytes bytes) {
		record(self, bytes);
		if (bytes.size() == 1)
			throw std::logic_error("from a handler");
	};
	open("echo");
	send(pattern(1));
	send(pattern(2));
	EXPECT_THROW(idle(60s), std::logic_error);
	EXPECT_TRUE(await([&] { return messages.size() == 2; }));
}

TEST_F(Channels, AreUnharmedByARogueNeighbour)
{
	open("echo");
	for (const auto &segment :
	     {pattern(3), pattern(20, 77), pattern(RogueChannel::longest_segment)}) {
		RogueChannel rogue(loop, at(Partner::channels),
				   wire::encode(wire::ChannelParameters(), {}));
		ASSERT_TRUE(await([&] { return rogue.connected; }));
		rogue.send(segment);
		EXPECT_TRUE(await([&] { return rogue.end.has_value(); })) << segment.size();
		send(pattern(10));
		EXPECT_TRUE(await([&] { return messages.size() == sends; }));
	}
}

class Sessions : public Common {
protected:
	bool await_session(SessionState state)
	{
		return await([&] { return !reports.empty() && reports.back().state == state; });
	}

	Address partner = at(Partner::node);
	std::vector<SessionStatus> reports;
	std::vector<uint16_t> missing;
	Node node{loop,
		  testbed->here(),
		  {[this](const SessionStatus &status) { reports.push_back(status); },
		   [this](const Address &, uint16_t port) { missing.push_back(port); }}};
};

TEST_F(Sessions, AreSharedByAllPortsAndCloseInOrder)
{
	constexpr uint64_t count = 200;
	std::list<Flow> flows;
	for (uint16_t port = 1; port <= Partner::echo_ports; port++)
		flows.emplace_back(node, port, partner).send(count);
	for (const Flow &flow : flows)
		ASSERT_TRUE(await([&] { return flow.received == count; }));
	node.close(partner);
	ASSERT_TRUE(await_session(SessionState::finished));
	std::string states;
	for (const SessionStatus &report : reports)
		states += std::string(describe(report.state)) + " ";
	EXPECT_EQ(states, "init connected closed finished ");
	EXPECT_EQ(reports.back().reason, Reason::ok);
	EXPECT_EQ(reports.back().unacknowledged, 0U);
}

TEST_F(Sessions, StallOnePortWhileOthersFlow)
{
	constexpr uint64_t count = 200;
	Flow stalled(node, Partner::held_port, partner, 2);
	stalled.send(count);
	ASSERT_TRUE(await([&] { return stalled.last_refusal == Reason::stalled; }));
	const uint64_t sent = stalled.sent;

	Flow other(node, 1, partner, 2);
	other.send(count);
	ASSERT_TRUE(await([&] { return other.received == count; }));
	EXPECT_EQ(stalled.sent, sent);
	EXPECT_EQ(stalled.received, 0U);

	ASSERT_EQ(Port(node, 2).send(partner, Partner::release_port, {}), Reason::ok);
	EXPECT_TRUE(await([&] { return stalled.received == count; }));
}

TEST_F(Sessions, ReportAMissingPort)
{
	Port port(node, 1);
	EXPECT_THROW(Port(node, 1), Error);
	EXPECT_EQ(port.send(partner, 1, pattern(max_datagram + 1)), Reason::too_large);
	ASSERT_EQ(port.send(partner, 999, {}), Reason::ok);
	ASSERT_TRUE(await([&] { return !missing.empty() && node.unacknowledged(partner) == 0; }));
	EXPECT_EQ(missing.front(), 999);
}

TEST_F(Sessions, RefuseANodeOfAnotherName)
{
	// Nothing listens there once the listener is gone, so the other address gets its turn.
	const Address name = Listener(loop, testbed->here(), Layer::channel, {}).address();
	node.add_address(name, partner);
	ASSERT_EQ(Port(node, 1).send(name, 1, {}), Reason::ok);
	ASSERT_TRUE(await_session(SessionState::finished));
	EXPECT_EQ(reports.back().reason, Reason::rejected);
	EXPECT_EQ(reports.back().detail,
		  "the node at " + partner.to_string() + " is not named " + name.to_string());
}

TEST_F(Sessions, RecogniseARestart)
{
	std::optional<Node> peer(std::in_place, loop, testbed->here());
	const Address name = peer->address();
	Port port(node, 1);
	ASSERT_EQ(port.send(name, 1, {}), Reason::ok);
	ASSERT_TRUE(await([&] { return node.unacknowledged(name) == 0; }));

	peer.emplace(loop, name);
	Port restarted(*peer, 1);
	ASSERT_EQ(port.send(name, 1, as_bytes("for the old one")), Reason::ok);
	ASSERT_TRUE(await_session(SessionState::finished));
	EXPECT_EQ(reports.back().reason, Reason::peer_restarted);
	EXPECT_EQ(reports.back().unacknowledged, 1U);

	ASSERT_EQ(port.send(name, 1, as_bytes("for the new one")), Reason::ok);
	std::optional<Datagram> first;
	ASSERT_TRUE(await([&] {
		first = restarted.receive();
		return first.has_value();
	}));
	EXPECT_EQ(as_text(first->bytes), "for the new one");
}

} // namespace
} // namespace c2link::test
