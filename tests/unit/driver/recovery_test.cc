// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The life cycle survives a death at any step, and an extended adapter comes back from a fault,
// whatever else fails while it does.
#include "driver_parts.h"
#include "two_ends.h"

namespace c2::test {
namespace {

using Fault = emu::Injection::Kind;
using LifeState = driver::Lifecycle::State;

// A guest with its interface up, an address, a wildcard listener and a user in the kernel.
class RecoveringHost {
public:
	struct Unprobed {
		bool extended;
	};

	RecoveringHost() : RecoveringHost(Unprobed{true}) { EXPECT_EQ(host.probe(), 0); }

	explicit RecoveringHost(Unprobed adapter) : host(adapter.extended)
	{
		host.interface_up = true;
		host.addresses_and_routes = {address_change(address_, true, 24)};
		host.on_register = [this] {
			const c2_cm_addresses place = {.local = {.port = 7000}, .may_wait = true};
			c2_cm_listen(host.adapter, &listener_id_, &place, 4, &listener_);
			user_.emplace(host).create();
		};
		host.on_unregister = [this] {
			if (listener_)
				c2_cm_stop_listening(std::exchange(listener_, nullptr));
			user_.reset();
		};
	}

	~RecoveringHost()
	{
		host.remove();
		EXPECT_EQ(outstanding_resources, 0);
		EXPECT_EQ(listener_id_.references, 0);
	}

	void inject(Fault fault, u64 after = 0) { host.device.faults().schedule({fault}, after); }

	// Does what the driver's work items would in the next two seconds.
	void run_work()
	{
		if (!host.working)
			return;
		c2_adapter_check_health(host.adapter);
		c2_adapter_events(host.adapter);
	}

	// Until the driver has nothing more to do. An adapter that has left the bus returns to it.
	void settle()
	{
		for (int attempts = 0; attempts < 10; ++attempts) {
			run_work();
			if (!host.recover())
				return;
			if (!host.registered)
				inject(Fault::plug);
		}
		ADD_FAILURE() << "the driver is still trying";
	}

	void expect_working()
	{
		ASSERT_TRUE(host.alive && host.registered && host.ethernet_open && host.bus_master);
		EXPECT_STREQ(host.device.condition(), "open");
		EXPECT_TRUE(host.network.addresses.contains({address_, 24}));
		EXPECT_EQ(host.device.inventory().objects.at("listeners"), 1U);

		End caller(host);
		ASSERT_EQ(caller.create(), 0);
		const c2_cm_addresses place = {local_endpoint(0), local_endpoint(7000)};
		const c2_cm_params offer = caller.offer();
		ASSERT_EQ(c2_cm_connect(host.adapter, &caller.id, &place, &offer), 0);
		EXPECT_TRUE(host.run_until([&] { return !listener_id_.events.empty(); }));
	}

	void expect_down() const
	{
		EXPECT_FALSE(host.registered || host.working || host.ethernet_open);
		EXPECT_FALSE(host.bus_master);
	}

	int send(c2_lifecycle_event event) const
	{
		return c2_lifecycle_transition(host.lifecycle, event);
	}
	LifeState state() const { return lifecycle_of(host).state(); }

	c2_host host;

private:
	const IpAddress address_ = IpAddress::from_ipv4(0xc0000201);
	c2_cm_id listener_id_;
	c2_listener *listener_ = nullptr;
	std::optional<End> user_;
};

class FaultPair : public testing::TestWithParam<std::tuple<Fault, Fault>> {};

std::string pair_name(const testing::TestParamInfo<std::tuple<Fault, Fault>> &info)
{
	const auto &[first, second] = info.param;
	std::string name = std::format("{}_then_{}", emu::Injection::names[std::size_t(first)],
				       emu::Injection::names[std::size_t(second)]);
	std::ranges::replace(name, '-', '_');
	return name;
}

INSTANTIATE_TEST_SUITE_P(, FaultPair,
			 testing::Combine(testing::Values(Fault::fatal, Fault::hang, Fault::unplug),
					  testing::Values(Fault::fail_command, Fault::bad_reply,
							  Fault::lose_interrupt, Fault::hang,
							  Fault::fatal, Fault::unplug)),
			 pair_name);

TEST_P(FaultPair, TheSecondStrikesAtEachStepOfTheRecoveryFromTheFirst)
{
	const auto &[first, second] = GetParam();
	u64 step = 1;
	for (;; ++step) {
		SCOPED_TRACE(testing::Message() << "after command " << step);
		RecoveringHost guest;
		guest.inject(first);
		guest.inject(second, step);
		guest.settle();
		if (guest.host.device.faults().scheduled())
			break;
		// Some faults wait for a command, so the last step's may be still to strike.
		End(guest.host).create();
		guest.settle();
		guest.expect_working();
		ASSERT_FALSE(HasFailure());
	}
	EXPECT_GT(step, 10U);
}

TEST(Recovery, SurvivesTheFailureOfEachAllocationOfTheDriver)
{
	int allocation = 1;
	for (;; ++allocation) {
		SCOPED_TRACE(testing::Message() << "allocation " << allocation);
		RecoveringHost guest;
		guest.inject(Fault::fatal);
		guest.run_work();
		// The users and Linux's 256 receive buffers are not under test.
		guest.host.on_register = {};
		guest.host.addresses_and_routes.clear();
		guest.host.interface_up = false;
		fail_countdown = allocation;
		guest.settle();
		if (std::exchange(fail_countdown, 0))
			break;
		ASSERT_TRUE(guest.host.alive && guest.host.registered);
		ASSERT_EQ(End(guest.host).create(), 0);
	}
	EXPECT_GT(allocation, 15);
}

TEST(Recovery, BacksOffForAsLongAsTheAdapterIsAwayAndWarnsOnce)
{
	RecoveringHost guest;
	guest.inject(Fault::unplug);
	guest.run_work();
	std::vector<unsigned> delays;
	for (int attempt = 0; attempt < 10; ++attempt) {
		delays.push_back(guest.host.recovery_delay_ms.value());
		guest.host.recover();
	}
	EXPECT_EQ(delays,
		  (std::vector<unsigned>{250, 100, 200, 400, 800, 1600, 3200, 6400, 10000, 10000}));
	EXPECT_EQ(guest.host.warnings.size(), 2U) << "one for giving up, one for the first attempt";
	guest.settle();
	guest.expect_working();
}

TEST(Recovery, IsRetriedAfterAResumeAndNotAfterARemoval)
{
	RecoveringHost guest;
	c2_lifecycle_transition(guest.host.lifecycle, C2_LIFECYCLE_STOP);
	guest.inject(Fault::fail_command);
	EXPECT_LT(c2_lifecycle_transition(guest.host.lifecycle, C2_LIFECYCLE_START), 0);
	guest.settle();
	guest.expect_working();

	guest.inject(Fault::fatal);
	guest.run_work();
	c2_lifecycle_transition(guest.host.lifecycle, C2_LIFECYCLE_STOP);
	EXPECT_TRUE(guest.host.recover());
	EXPECT_FALSE(guest.host.registered);
}

TEST(Recovery, GivesTheCloseEventsTimeToArriveBeforeTheDeviceIsRemoved)
{
	RecoveringHost guest;
	End caller(guest.host);
	ASSERT_EQ(caller.create(), 0);
	const c2_cm_addresses addresses = {local_endpoint(0), local_endpoint(7000)};
	const c2_cm_params params = caller.offer();
	ASSERT_EQ(c2_cm_connect(guest.host.adapter, &caller.id, &addresses, &params), 0);

	guest.inject(Fault::fatal);
	guest.run_work();
	EXPECT_EQ(caller.id.events.size(), 1U) << "the end of the connection is on its way";
	EXPECT_TRUE(guest.host.registered);
	EXPECT_EQ(guest.host.recovery_delay_ms, 250U);
}

TEST(Recovery, LeavesALiveAdapterAlone)
{
	RecoveringHost guest;
	const c2_adapter *adapter = guest.host.adapter;
	EXPECT_EQ(guest.send(C2_LIFECYCLE_RECOVER), 0);
	EXPECT_EQ(guest.host.adapter, adapter);
	guest.expect_working();
}

TEST(Recovery, FromABusErrorWaitsForTheBus)
{
	RecoveringHost guest;
	const auto health = [&] {
		c2_health now;
		c2_lifecycle_health(guest.host.lifecycle, &now);
		return std::pair(std::string(now.state), now.works);
	};
	EXPECT_EQ(health(), std::pair(std::string("running"), true));
	EXPECT_EQ(guest.send(C2_LIFECYCLE_BUS_ERROR), 0);
	guest.host.recover();
	guest.expect_down();
	EXPECT_EQ(health(), std::pair(std::string("stopped"), false));

	for (int repeat = 0; repeat < 2; ++repeat)
		EXPECT_EQ(guest.send(C2_LIFECYCLE_START), 0);
	guest.expect_working();
	guest.inject(Fault::fatal);
	guest.run_work();
	EXPECT_EQ(health(), std::pair(std::string("failed"), false));
}

TEST(Recovery, EndsWithARemovalBetweenTwoAttempts)
{
	RecoveringHost guest;
	guest.inject(Fault::unplug);
	guest.run_work();
	guest.host.recover();
	ASSERT_EQ(guest.state(), LifeState::recovering);
	guest.send(C2_LIFECYCLE_STOP);
	guest.inject(Fault::plug);
	guest.host.recover();
	EXPECT_EQ(guest.state(), LifeState::stopped);
	guest.expect_down();
}

// The parameters say whether the adapter is extended, and how it dies.
class DeathAtEachStep : public testing::TestWithParam<std::tuple<bool, Fault>> {
protected:
	using Step = std::function<void(RecoveringHost &)>;

	static bool extended() { return std::get<bool>(GetParam()); }

	// Runs `act` again and again, with the death one command later each time, until it no
	// longer strikes. Each run is followed by `check`.
	static void sweep(const Step &prepare, const Step &act, const Step &check)
	{
		u64 commands = 1;
		for (;; ++commands) {
			SCOPED_TRACE(testing::Message() << "after command " << commands);
			RecoveringHost guest({extended()});
			prepare(guest);
			guest.inject(std::get<Fault>(GetParam()), commands);
			act(guest);
			if (guest.host.device.faults().scheduled())
				break;
			check(guest);
			ASSERT_FALSE(HasFailure());
		}
		EXPECT_GT(commands, 4U);
	}

	// For an adapter that started although it died. Only an extended one comes back.
	static void expect_death_to_be_handled(RecoveringHost &guest)
	{
		ASSERT_EQ(guest.state(), LifeState::running);
		guest.settle();
		EXPECT_EQ(guest.state(), LifeState::running);
		if (extended())
			guest.expect_working();
		else
			EXPECT_FALSE(guest.host.alive || guest.host.bus_master);
	}

	static void probe(RecoveringHost &guest) { ASSERT_EQ(guest.host.probe(), 0); }
};

std::string death_name(const testing::TestParamInfo<std::tuple<bool, Fault>> &info)
{
	const auto &[extended, fault] = info.param;
	return std::format("{}_{}", extended ? "Extended" : "Classic",
			   emu::Injection::names[std::size_t(fault)]);
}

INSTANTIATE_TEST_SUITE_P(, DeathAtEachStep,
			 testing::Combine(testing::Bool(),
					  testing::Values(Fault::fatal, Fault::hang,
							  Fault::unplug)),
			 death_name);

TEST_P(DeathAtEachStep, OfAProbe)
{
	int error = 0;
	sweep([](RecoveringHost &) {}, [&](RecoveringHost &guest) { error = guest.host.probe(); },
	      [&](RecoveringHost &guest) {
		      if (!error) {
			      expect_death_to_be_handled(guest);
			      return;
		      }
		      guest.expect_down();
		      EXPECT_EQ(outstanding_resources, 0);
	      });
}

TEST_P(DeathAtEachStep, OfAResume)
{
	const auto suspend = [](RecoveringHost &guest) {
		probe(guest);
		guest.send(C2_LIFECYCLE_STOP);
	};
	int error = 0;
	const auto resume = [&](RecoveringHost &guest) { error = guest.send(C2_LIFECYCLE_START); };
	sweep(suspend, resume, [&](RecoveringHost &guest) {
		if (!error) {
			expect_death_to_be_handled(guest);
			return;
		}
		guest.expect_down();
		EXPECT_EQ(guest.state(), extended() ? LifeState::recovering : LifeState::stopped);
		if (extended()) {
			guest.settle();
			guest.expect_working();
		}
	});
}

TEST_P(DeathAtEachStep, OfARemoval)
{
	const auto remove = [](RecoveringHost &guest) {
		EXPECT_EQ(guest.send(C2_LIFECYCLE_STOP), 0);
	};
	sweep(probe, remove, [](RecoveringHost &guest) {
		guest.send(C2_LIFECYCLE_RECOVER);
		EXPECT_EQ(guest.state(), LifeState::stopped);
		guest.expect_down();
	});
}

TEST(Shutdown, StopsDmaWithoutWaitingForTheUsers)
{
	RecoveringHost guest;
	EXPECT_EQ(guest.send(C2_LIFECYCLE_SHUTDOWN), 0);
	EXPECT_EQ(guest.state(), LifeState::stopped);
	EXPECT_TRUE(guest.host.registered);
	EXPECT_FALSE(guest.host.bus_master || guest.host.working || guest.host.ethernet_open);
	EXPECT_FALSE(guest.host.alive);
	// No kernel follows this one, so the users must go after all.
	c2_unregister_device(&guest.host);
}

} // namespace
} // namespace c2::test
