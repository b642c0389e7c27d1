// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Long messages, which a channel writes into its peer's landing buffers.
#include "pair.h"
#include "wire.h"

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
			if (message.size() > wire::max_landing_size || world_.random(2)) {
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
void stream_both_ways(World &world, const std::vector<size_t> &sizes,
		      const ChannelOptions &options = {})
{
	Loop &here = world.add_host(), &there = world.add_host();
	Streamer caller(world, sizes), called(world, sizes);
	const Listener listener(there, World::address(2, 1), Layer::channel, [&](Request request) {
		called.channel.emplace(std::move(request), called.handlers(), options);
	});
	caller.channel.emplace(here, listener.address(), caller.handlers(), options);
	ASSERT_TRUE(world.run_until([&] { return called.channel.has_value(); }));
	for (int step = 0; step < 100'000 && called.end == Reason::ok; step++) {
		world.run_for(Duration(world.random(500)));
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
	EXPECT_GT(world.bytes_written, 6U << 20);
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

} // namespace
} // namespace c2link::test
