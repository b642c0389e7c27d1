// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The testbed for common_test.cc in a guest, and the tests that need a real device.
// Usage: c2link_device_test HERE THERE PORT, where `c2link_peer partner THERE PORT` runs.
#include "partner.h"

#include <c2link/group.h>

#include <gtest/gtest.h>
#include <poll.h>
#include <rdma/rdma_cma.h>

#include <cstring>

namespace c2link::test {
namespace {

Address local;
Address remote;

// Drives the loop through fd() and dispatch(), as another event loop would.
class DeviceTestbed final : public Testbed {
public:
	Loop &loop() override { return loop_; }
	Address here() const override { return local; }
	Address there() const override { return remote; }
	Limits limits(Layer layer) const override { return limits_towards(remote, layer); }

	bool run_until(const std::function<bool()> &done, Duration limit) override
	{
		bool expired = false;
		Timer timer(loop_, [&] { expired = true; });
		timer.start(limit);
		while (!done()) {
			if (expired)
				return false;
			pollfd descriptor{loop_.fd(), POLLIN, 0};
			poll(&descriptor, 1, -1);
			loop_.dispatch();
		}
		return true;
	}

private:
	Loop loop_;
};

TEST(Device, ConnectionCarriesTheProgramsOwnVerbs)
{
	DeviceTestbed testbed;
	std::array<rdma_cm_id *, 2> ids{};
	const auto prepare = [&](size_t end) {
		return [&ids, end](rdma_cm_id *id) {
			ibv_qp_init_attr attributes{.cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
			ASSERT_EQ(rdma_create_qp(id, nullptr, &attributes), 0);
			ids.at(end) = id;
		};
	};
	std::optional<Connection> server;
	const Listener listener(testbed.loop(), local, Layer::connection, [&](Request request) {
		server.emplace(std::move(request), Connection::Handlers{{}, prepare(0)});
	});
	const Connection client(testbed.loop(), listener.address(), {{}, prepare(1)});
	ASSERT_TRUE(testbed.run_until([&] { return client.state() == State::connected; }, 20s));

	std::array<uint64_t, 2> words{42, 0};
	ibv_mr *region = ibv_reg_mr(ids[0]->pd, words.data(), sizeof(words),
				    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	ASSERT_TRUE(region);
	ibv_sge sge{reinterpret_cast<uintptr_t>(words.data()), sizeof(words[0]), region->lkey};
	ibv_send_wr write{.sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE};
	write.wr.rdma = {sge.addr + sge.length, region->rkey};
	ibv_send_wr *bad = nullptr;
	ASSERT_EQ(ibv_post_send(ids[1]->qp, &write, &bad), 0);
	const volatile uint64_t &target = words[1];
	for (int i = 0; i < 1000 && target != 42; i++)
		testbed.run_until([] { return false; }, 10ms);
	EXPECT_EQ(words[1], 42U);
	ibv_dereg_mr(region);
}

TEST(Device, RunStopsAndLeavesTheDescriptorWorking)
{
	for (const Duration busy_poll : {0us, 100us, 10'000'000us}) {
		DeviceTestbed testbed;
		int echoes = 0;
		const auto ping = [](Channel &self) {
			EXPECT_EQ(self.send(pattern(10)), Reason::ok);
		};
		Channel channel(testbed.loop(), Partner::at(remote, Partner::channels),
				{[&](Channel &self, const Status &) { ping(self); },
				 [&](Channel &self, Bytes) {
					 ++echoes < 20 ? ping(self) : testbed.loop().stop();
				 }});
		testbed.loop().run(busy_poll);
		ping(channel);
		EXPECT_TRUE(testbed.run_until([&] { return echoes == 21; }, 20s));
	}
}

TEST(Device, BadAddressesAreNamed)
{
	Loop loop;
	try {
		const Listener listener(loop, Address("192.0.2.77", 1), Layer::channel, {});
		FAIL();
	} catch (const Error &error) {
		EXPECT_TRUE(std::string_view(error.what())
				    .starts_with("cannot listen on 192.0.2.77:1"));
	}
	EXPECT_THROW(Node(loop, Address("0.0.0.0", 1)), Error);
	EXPECT_THROW(Group(loop, local, local, {}), Error);
}

} // namespace

std::unique_ptr<Testbed> Testbed::make()
{
	return std::make_unique<DeviceTestbed>();
}

} // namespace c2link::test

int main(int argc, char **argv)
{
	testing::InitGoogleTest(&argc, argv);
	if (argc != 4) {
		std::fputs("usage: c2link_device_test HERE THERE PORT\n", stderr);
		return 2;
	}
	c2link::test::local = {argv[1], 0};
	c2link::test::remote = {argv[2], static_cast<uint16_t>(std::stoi(argv[3]))};
	return RUN_ALL_TESTS();
}
