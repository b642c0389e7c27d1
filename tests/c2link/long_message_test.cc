// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Long messages, which a channel writes into its peer's landing buffers.
#include "pair.h"
#include "rogue.h"

#include <c2link/channel.h>

#include <deque>

namespace c2link::test {
namespace {

// One end of a channel. It sends messages of the given sizes and expects the same from its peer.
class Streamer {
public:
	Streamer(World &world, const std::vector<size_t> &sizes) : world_(world), sizes_(sizes) {}

	Channel::Handlers handlers()
	{
		return {[this](Channel &self, const Status &status) {
				end = status.reason;
				pump(self);
			},
			[this](Channel &self, Bytes message) {
				EXPECT_TRUE(std::ranges::equal(message, content(received++)));
				if (world_.random(3) == 0)
					self.pause();
			},
			[this](Channel &, uint64_t tag, Reason reason) {
				EXPECT_EQ(std::pair(tag, reason),
					  std::pair(completed++, Reason::ok));
			},
			[this](Channel &self) { pump(self); }};
	}

	bool has_sent_all() const { return sent_ == sizes_.size(); }

	uint64_t received = 0;
	uint64_t completed = 0;
	Reason end = Reason::ok;
	std::optional<Channel> channel;

private:
	Bytes content(size_t index) const
	{
		static const std::vector<std::byte> all = pattern(3 << 20);
		return Bytes(all).subspan(index, sizes_.at(index));
	}

	void pump(Channel &self)
	{
		for (; !has_sent_all() && self.writable(); sent_++) {
			const Bytes message = content(sent_);
			if (world_.random(2)) {
				ASSERT_EQ(self.send(message, sent_), Reason::ok);
				continue;
			}
			Buffer buffer = self.acquire(message.size()).value();
			std::ranges::copy(message, buffer.bytes().begin());
			ASSERT_EQ(self.send(buffer, message.size(), sent_), Reason::ok);
			EXPECT_TRUE(buffer.bytes().empty());
		}
	}

	World &world_;
	const std::vector<size_t> &sizes_;
	size_t sent_ = 0;
};

// Both ends send at once and pause at random, and the caller closes as soon as it may.
void stream_both_ways(World &world, const std::vector<size_t> &sizes, ChannelOptions options = {})
{
	options.connection.timeout = 1h;
	Loop &here = world.add_host(), &there = world.add_host();
	Streamer caller(world, sizes), called(world, sizes);
	const Listener listener(there, World::address(2, 1), Layer::channel, [&](Request request) {
		called.channel.emplace(std::move(request), called.handlers(), options);
	});
	caller.channel.emplace(here, listener.address(), caller.handlers(), options);
	ASSERT_TRUE(world.run_until([&] { return called.channel.has_value(); }));
	for (int step = 0; step < 100'000 && called.end == Reason::ok; step++) {
		// Now and then there is time for the buffers to be given back.
		world.run_for(Duration(world.random(world.random(40) ? 500 : 1'500'000)));
		(world.random(2) ? caller : called).channel->resume();
		if (caller.has_sent_all() && called.has_sent_all())
			caller.channel->close();
	}
	EXPECT_EQ(std::pair(caller.end, called.end),
		  std::pair(Reason::closed, Reason::peer_closed));
	for (const Streamer *end : {&caller, &called})
		EXPECT_EQ(std::pair(end->received, end->completed),
			  std::pair(sizes.size(), sizes.size()));
	EXPECT_TRUE(world.violations.empty()) << world.violations.front();
}

TEST(LongMessages, ArriveWholeAndInOrderAmongShortOnes)
{
	for (uint64_t seed = 1; seed <= seeds(12); seed++) {
		SCOPED_TRACE(seed);
		World world(seed);
		world.latency = [&] { return Duration(5 + world.random(300)); };
		std::vector<size_t> sizes(40);
		for (size_t &size : sizes)
			size = world.random(world.random(2) ? 5'000 : 131'072);
		const auto depth = [&] { return static_cast<uint32_t>(1 + world.random(16)); };
		stream_both_ways(world, sizes, {depth(), depth(), 4096, 131'072});
		EXPECT_GT(world.bytes_written, 0U);
	}
}

TEST(LongMessages, MayBeLongerThanALandingBuffer)
{
	World world(1);
	stream_both_ways(world, {300'000, (2 << 20) + 40'000, (1 << 20) + 1},
			 {.max_message = 3 << 20});
	EXPECT_GT(world.bytes_written, 5U << 20);
}

TEST(LongMessages, GoAsSegmentsWhereLockedMemoryIsScarce)
{
	for (const bool known_beforehand : {true, false}) {
		World world(1);
		if (known_beforehand)
			world.locks_any_memory = false;
		else
			world.largest_registration = 1 << 20;
		stream_both_ways(world, std::vector<size_t>(6, 200'000));
		EXPECT_EQ(world.bytes_written, 0U);
	}
}

constexpr size_t kib = 1024;
constexpr size_t mib = 1024 * kib;

// Host 1 calls, and host 2 accepts and notes what it is sent.
class LongMessageServer : public testing::Test {
protected:
	LongMessageServer()
	{
		world.latency = [] { return 50us; };
	}
	~LongMessageServer() override { EXPECT_TRUE(world.violations.empty()); }

	Channel &connect(Channel::Handlers handlers = {}, const ChannelOptions &options = {})
	{
		Channel &client = clients.emplace_back(here, listener.address(),
						       std::move(handlers), options);
		world.run_for(1ms);
		return client;
	}

	// Returns whether the last of the messages went by RDMA Write.
	bool send(Channel &client, size_t size, int count)
	{
		const std::vector<std::byte> message(size, std::byte{0x5e});
		size_t written_before = 0;
		for (int i = 0; i < count; i++) {
			written_before = world.bytes_written;
			messages.clear();
			EXPECT_EQ(client.send(message), Reason::ok);
			EXPECT_TRUE(world.run_until([&] { return !messages.empty(); }) &&
				    messages.front() == message);
			world.run_for(1ms);
		}
		return world.bytes_written - written_before == size;
	}

	size_t registered() const
	{
		return std::max(world.registered_bytes(1), world.registered_bytes(2));
	}

	World world{1};
	Loop &here = world.add_host();
	Loop &there = world.add_host();
	std::list<Channel> clients;
	std::list<Channel> served;
	std::vector<std::vector<std::byte>> messages;
	Listener listener{there, World::address(2, 1), Layer::channel, [this](Request request) {
				  const auto note = [this](Channel &, Bytes bytes) {
					  messages.emplace_back(bytes.begin(), bytes.end());
				  };
				  served.emplace_back(std::move(request),
						      Channel::Handlers{.on_message = note});
			  }};
};

TEST_F(LongMessageServer, DeliversZerosForBytesThatWereNeverWritten)
{
	constexpr uint32_t size = 64 * kib;
	ASSERT_TRUE(send(connect(), size, 8));
	clients.clear();
	served.clear();
	messages.clear();

	RogueChannel client(here, listener.address(), wire::encode({8, 64, mib}, {}));
	for (const wire::Header header : {wire::Header{wire::Header::Kind::request},
					  {wire::Header::Kind::first_placed, 0, size}}) {
		world.run_for(1ms);
		std::array<std::byte, wire::header_size + wire::size_payload> segment{};
		wire::encode(header, segment);
		wire::encode_size(size, std::span(segment).subspan(wire::header_size));
		client.send(segment);
	}
	world.run_for(1ms);
	EXPECT_TRUE(messages == std::vector(1, std::vector<std::byte>(size)));
}

TEST_F(LongMessageServer, LendsBuffersThatHoldNothingOfOtherChannels)
{
	ASSERT_TRUE(send(connect(), 64 * kib, 8));
	clients.clear();
	Channel &client = connect();
	for (const size_t size : {4 * kib, 64 * kib})
		EXPECT_TRUE(std::ranges::equal(client.acquire(size)->bytes(),
					       std::vector<std::byte>(size)));
}

TEST_F(LongMessageServer, RegistersWhatTheMessagesNeed)
{
	Channel &client = connect();
	const size_t idle = registered();
	const auto buffer_size = [&] {
		return (registered() - idle) / wire::landing_buffers / kib;
	};

	EXPECT_FALSE(send(client, 40'000, 1));
	EXPECT_EQ(registered(), idle);
	EXPECT_TRUE(send(client, 40'000, 2));
	EXPECT_EQ(buffer_size(), 64U);
	EXPECT_TRUE(send(client, mib, 3));
	EXPECT_EQ(buffer_size(), 1024U);
	for (int i = 0; i < 25; i++, world.run_for(100ms))
		send(client, 100'000, 1);
	EXPECT_EQ(buffer_size(), 128U);
	world.run_for(2s);
	EXPECT_EQ(registered(), idle);
}

TEST_F(LongMessageServer, KeepsToTheBudgetOfEitherLoop)
{
	for (int i = 0; i < 6; i++)
		connect();
	const size_t idle = registered();
	for (Loop *limited : {&here, &there}) {
		limited->set_long_message_budget(mib);
		int written = 0;
		for (Channel &client : clients)
			written += send(client, 64 * kib, 4);
		EXPECT_EQ(written, 4);
		EXPECT_EQ((registered() - idle) / (64 * kib), 16U);

		// What falls idle goes to those that had to do without.
		world.run_for(3s);
		EXPECT_TRUE(send(clients.back(), 64 * kib, 4));
		world.run_for(3s);
		limited->set_long_message_budget(Loop::default_long_message_budget);
	}
}

TEST_F(LongMessageServer, GetsItsBudgetBackFromAClosedChannel)
{
	for (Loop *loop : {&here, &there})
		loop->set_long_message_budget(256 * kib);
	for (int i = 0; i < 2; i++) {
		Channel &client = connect();
		EXPECT_TRUE(send(client, 64 * kib, 4));
		client.close();
	}
}

// The program fills all the buffers that it can get before it sends any.
TEST_F(LongMessageServer, HearsAllFromASenderThatHoardsBuffers)
{
	constexpr size_t size = 200'000;
	constexpr size_t count = 12;
	for (const bool locks_memory : {true, false}) {
		for (const uint32_t depth : {1, 2, 3, 5, 32}) {
			SCOPED_TRACE(depth);
			world.locks_any_memory = locks_memory;
			size_t filled = 0;
			const auto pump = [&](Channel &self) {
				std::vector<Buffer> buffers;
				for (; filled < count && self.writable(); filled++)
					std::ranges::fill(
						buffers.emplace_back(*self.acquire(size)).bytes(),
						std::byte(filled));
				for (Buffer &buffer : buffers)
					EXPECT_EQ(self.send(buffer, size), Reason::ok);
			};
			pump(connect({.on_writable = pump}, {.send_depth = depth}));
			world.run_for(1s);
			ASSERT_EQ(messages.size(), count);
			for (size_t i = 0; i < count; i++)
				EXPECT_TRUE(messages[i] == std::vector(size, std::byte(i))) << i;
			messages.clear();
			clients.clear();
		}
	}
}

TEST_F(LongMessageServer, TakesBuffersThatWereHeldForLong)
{
	constexpr size_t size = 64 * kib;
	int wakes = 0;
	Channel &client = connect({.on_writable = [&](Channel &) { wakes++; }});
	ASSERT_TRUE(send(client, size, 4));
	std::vector<Buffer> held;
	while (std::optional<Buffer> buffer = client.acquire(size))
		std::ranges::copy(pattern(size),
				  held.emplace_back(std::move(*buffer)).bytes().begin());
	ASSERT_EQ(held.size(), wire::landing_buffers);

	wakes = 0;
	messages.clear();
	world.run_for(3s);
	EXPECT_EQ(wakes, 1);
	for (Buffer &buffer : held)
		EXPECT_EQ(client.send(buffer, size), Reason::ok);
	world.run_for(1s);
	EXPECT_TRUE(messages == std::vector(held.size(), pattern(size)));
}

TEST_F(LongMessageServer, IsNotMadeToThrowByItsClientsLimit)
{
	connect({}, {.max_message = 8 * kib});
	Channel &server = served.back();
	Buffer buffer = server.acquire(64 * kib).value();
	EXPECT_EQ(server.send(buffer, 64 * kib), Reason::too_large);
	EXPECT_EQ(server.send(buffer, 8 * kib), Reason::ok);
	EXPECT_THROW(server.acquire(mib + 1), Error);
}

} // namespace
} // namespace c2link::test
