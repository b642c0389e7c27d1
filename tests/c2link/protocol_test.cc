// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The bytes on the wire, and peers that get them wrong.
#include "pair.h"
#include "rogue.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

namespace c2link::test {
namespace {

using Kind = wire::Frame::Kind;

std::vector<std::byte> hex(std::string_view text)
{
	std::vector<std::byte> bytes;
	for (size_t i = 0; i < text.size(); i += text[i] == ' ' ? 1 : 2)
		if (text[i] != ' ')
			bytes.push_back(
				std::byte(std::stoi(std::string(text.substr(i, 2)), nullptr, 16)));
	return bytes;
}

// Written from Documentation/guide/c2link.md.
TEST(Wire, IsAsDocumented)
{
	const auto is = [](const auto &bytes, std::string_view text) {
		return std::ranges::equal(bytes, hex(text));
	};
	EXPECT_TRUE(is(wire::encode({32, 4096, 65536}, hex("aa")),
		       "63326c6b 02 01 0020 00001000 00010000 aa"));
	std::array<std::byte, wire::header_size> header{};
	wire::encode({wire::Header::Kind::first, 3, 258}, header);
	EXPECT_TRUE(is(header, "02 00 0003 00000102"));
	wire::encode({wire::Header::Kind::first_placed, 3, 258, 2}, header);
	EXPECT_TRUE(is(header, "07 02 0003 00000102"));
	std::array<std::byte, wire::offer_size> offer{};
	wire::encode_offer({4, 5, 6}, offer);
	EXPECT_TRUE(is(offer, "0000000000000004 00000005 00000006"));
	EXPECT_EQ(wire::parse_size(hex("00010002")), 65538U);
	EXPECT_TRUE(is(wire::encode({wire::Invitation::Lane::data, 5, 6}),
		       "02 02 0000000000000005 0000000000000006"));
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
		{{"0a 00 0000 00000000"}, "unknown kind"},
		{{"03 00 0000 00000001"}, "reserved bits"},
		{{"02 00 0000 00000001 aabb"}, "longer than its message"},
		{{"02 00 0000 7fffffff"}, "max_message is 1048576"},
		{{"03 00 0000 00000000 aa"}, "out of turn"},
		{{"02 00 0000 00000002 aa", "03 00 0000 00000000 bbcc"}, "beyond the end"},
		{{"01 00 0002 00000000"}, "more credits"},
		{{"05 00 0000 00000000"}, "out of turn"},
		{{"07 00 0000 00000001 00000001"}, "no room"},
		{{"06 00 0000 00000000 aa"}, "cut short"},
		{{"06 00 0000 00000000 0000000000000000 00000000 00000040"}, "out of turn"},
		{{"01 01 0000 00000000"}, "was empty"},
		{{"09 00 0000 00000000 00000041"}, "too large"},
		{{"09 00 0000 00000000 00000020", "07 00 0000 00000021 00000021"}, "no room"},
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
				   wire::encode(wire::ChannelParameters(), {}));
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
	const auto earlier = hex("63326c6b 01 00 0020 00001000 00010000");
	const Listener ours(world.add_host(), World::address(1, 1), Layer::channel,
			    [](Request) { FAIL(); });
	Loop &loop = world.add_host();
	const RogueChannel caller(loop, ours.address(), earlier);
	const Listener theirs(loop, World::address(2, 1), Layer::connection,
			      [&](Request request) { request.reject(earlier); });
	Reason reason = Reason::ok;
	const Channel channel(world.add_host(), theirs.address(),
			      {[&](Channel &, const Status &status) { reason = status.reason; }});
	world.run_for(1s);
	EXPECT_NO_THROW(wire::parse_private_data(caller.reject_data));
	EXPECT_EQ(reason, Reason::version_mismatch);
}

class BadNode : public Established {
protected:
	// Returns why the session failed.
	std::string outcome_of(const std::function<void(RogueNode &)> &misbehave)
	{
		RogueNode rogue(loop_, World::address(3, 1), b.name, ++sessions_);
		EXPECT_TRUE(world.run_until([&] { return rogue.their_mailbox.has_value(); }));
		world.run_for(100ms);
		misbehave(rogue);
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
	World generator(1);
	const std::vector<const char *> starts{
		"00 09 0000000000000001 0001 0001 00000001 aa",
		"00 63326c6b 02 01 0020 00001000 00010000 aa",
		"01 09 02 00 0001 00000002 aa 09 03 00 0000 00000000 bb 08 04 00 0000 00000000",
		"02 01 12 09 0000000000000001 0001 0001 00000001 aa 00 04 06 01 0001 00 01 07",
	};
	for (uint64_t run = 0; run < seeds(400); run++) {
		std::vector<std::byte> input = hex(starts[run % starts.size()]);
		for (uint64_t changes = generator.random(3); changes > 0; changes--)
			input[generator.random(input.size())] =
				std::byte(generator.random(generator.random(2) ? 10 : 256));
		// It aborts if anything is amiss.
		EXPECT_NO_THROW(LLVMFuzzerTestOneInput(
			reinterpret_cast<const uint8_t *>(input.data()), input.size()));
	}
}

} // namespace
} // namespace c2link::test
