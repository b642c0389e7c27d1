// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Mixed traffic, checked byte for byte, on a RoCE port that loses, reorders and duplicates packets.
#include <algorithm>
#include <random>

#include "roce_host.h"

namespace c2::test {
namespace {

// One direction of a connection. Each request in flight has buffers of its own.
class MixedTraffic {
public:
	static constexpr u32 depth = 12;
	static constexpr u32 requests = 300;

	MixedTraffic(RoceHost &host, RoceQp &own, RoceQp &peer, u32 seed)
		: host_(host), own_(own), peer_(peer), random_(seed), counter_(host.buffer(8))
	{
		for (Slot &slot : slots_)
			slot = {host.buffer(largest), host.buffer(largest)};
	}

	bool done() const { return completed_ == requests; }

	void post()
	{
		for (; posted_ < requests && posted_ - completed_ < depth; ++posted_) {
			Slot &slot = slots_[posted_ % depth];
			constexpr std::array opcodes = {C2_WR_SEND, C2_WR_RDMA_WRITE,
							C2_WR_RDMA_READ, C2_WR_RDMA_WRITE_WITH_IMM,
							C2_WR_ATOMIC_FETCH_AND_ADD};
			slot.opcode = opcodes[random_() % opcodes.size()];
			slot.local.length = slot.remote.length =
				random_() % (random_() % 16 ? 1500 : largest);
			for (const c2_sge &buffer : {slot.local, slot.remote})
				std::ranges::generate(host_.bytes(buffer),
						      [&] { return u8(random_()); });
			const auto source = host_.bytes(
				slot.opcode == C2_WR_RDMA_READ ? slot.remote : slot.local);
			slot.expected.assign(source.begin(), source.end());
			post(slot);
		}
	}

	void check(const c2_wc &wc)
	{
		ASSERT_EQ(std::pair(wc.status, wc.wr_id), std::pair(0U, u64{completed_}));
		const Slot &slot = slots_[completed_++ % depth];
		if (slot.opcode == C2_WR_ATOMIC_FETCH_AND_ADD) {
			EXPECT_EQ(host_.read<u64>(slot.local.addr), additions_++);
			return;
		}
		EXPECT_TRUE(std::ranges::equal(host_.bytes(slot.local), slot.expected));
		EXPECT_TRUE(std::ranges::equal(host_.bytes(slot.remote), slot.expected));
	}

	void check_receive(const c2_wc &wc)
	{
		ASSERT_FALSE(receives_.empty());
		EXPECT_EQ(std::tuple(wc.status, wc.wr_id, wc.byte_len), receives_.front());
		receives_.pop_front();
	}

	void check_end() const
	{
		EXPECT_EQ(host_.read<u64>(counter_.addr), additions_);
		EXPECT_TRUE(receives_.empty());
	}

private:
	// More than one part of a Read, at a path MTU of 256.
	static constexpr u32 largest = 50'000;

	struct Slot {
		c2_sge local;
		c2_sge remote;
		u32 opcode;
		std::vector<u8> expected;
	};

	void post(Slot &slot)
	{
		c2_send_wr wr = {.wr_id = posted_,
				 .opcode = slot.opcode,
				 .address = slot.remote.addr,
				 .key = host_.key};
		if (slot.opcode == C2_WR_SEND || slot.opcode == C2_WR_RDMA_WRITE_WITH_IMM) {
			peer_.receive(slot.remote, posted_);
			receives_.emplace_back(0, posted_, slot.local.length);
		} else if (slot.opcode == C2_WR_ATOMIC_FETCH_AND_ADD) {
			wr.address = counter_.addr;
			wr.atomic.compare_add = 1;
			slot.local.length = 8;
		}
		own_.post(wr, slot.local);
	}

	RoceHost &host_;
	RoceQp &own_;
	RoceQp &peer_;
	std::minstd_rand random_;
	c2_sge counter_;
	std::array<Slot, depth> slots_;
	std::deque<std::tuple<u32, u64, u32>> receives_;
	u32 posted_ = 0;
	u32 completed_ = 0;
	u64 additions_ = 0;
};

class RoceLoss : public testing::TestWithParam<int> {};

INSTANTIATE_TEST_SUITE_P(Seed, RoceLoss, testing::Values(1, 2, 3));

TEST_P(RoceLoss, EveryByteArrivesAndEachAtomicIsDoneOnce)
{
	using Fault = emu::Injection::Kind;
	RoceHost host;
	RoceQp a(host), b(host);
	const RoceSettings settings = {.send_psn = 0xffff00,
				       .receive_psn = 0xffff00,
				       .path_mtu = 256,
				       .ord = 4,
				       .ird = 4,
				       .timeout = 1};
	a.connect(b, settings);
	b.connect(a, settings);
	// Only a timeout can mend the loss of a lone packet. Later ones may all be found sooner.
	host.inject(Fault::loss, {.nth = 1});
	a.access(C2_WR_RDMA_WRITE, host.buffer(8), host.buffer(8));
	ASSERT_EQ(a.status(), C2_WC_SUCCESS);
	for (const Fault fault : {Fault::loss, Fault::reorder, Fault::duplicate})
		host.inject(fault, {.percent = 5, .seed = u64(GetParam())});

	MixedTraffic from_a(host, a, b, GetParam()), from_b(host, b, a, GetParam() + 100);
	const auto poll = [](RoceQp &qp, MixedTraffic &outgoing, MixedTraffic &incoming) {
		while (const auto wc = qp.poll())
			wc->opcode >= C2_WC_RECV ? incoming.check_receive(*wc)
						 : outgoing.check(*wc);
	};
	ASSERT_TRUE(host.run_until([&] {
		poll(a, from_a, from_b);
		poll(b, from_b, from_a);
		from_a.post();
		from_b.post();
		return HasFailure() || (from_a.done() && from_b.done());
	}));
	from_a.check_end();
	from_b.check_end();
	for (const Counter counter : {Counter::duplicate_request, Counter::out_of_sequence,
				      Counter::packet_seq_err, Counter::local_ack_timeout_err})
		EXPECT_GT(host.count(counter), 0) << counter_names[std::size_t(counter)];
}

} // namespace
} // namespace c2::test
