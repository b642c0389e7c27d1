// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Two nodes on the simulated network.
#pragma once

#include "simulation.h"
#include "traffic.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

namespace c2link::test {

// C2LINK_SEEDS multiplies the number of runs.
inline uint64_t seeds(uint64_t usual)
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
		const Node::Handlers handlers{
			[this](const SessionStatus &status) { reports.push_back(status); },
			[this](const Address &, uint16_t port) { missing_ports.push_back(port); }};
		node.emplace(loop, name, handlers, options);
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
	std::vector<uint16_t> missing_ports;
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

} // namespace c2link::test
