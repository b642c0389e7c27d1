// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "lifecycle.h"

namespace c2::driver {
namespace {

// The delay before the next attempt at recovery doubles from the first to the longest.
constexpr unsigned first_retry_delay_ms = 100;
constexpr unsigned longest_retry_delay_ms = 10'000;

} // namespace

Result<Owned<Lifecycle>> Lifecycle::create(c2_host *host, const c2_resources &resources)
{
	auto lifecycle = TRY(make<Lifecycle>(host, resources));
	TRY(lifecycle->replace_adapter());
	return lifecycle;
}

c2_health Lifecycle::health() const
{
	constexpr std::array names = {"created", "running", "recovering", "stopped"};
	const bool running = state_ == State::running;
	const char *failure = running ? adapter_->hardware().device().failure() : nullptr;
	return {failure ? "failed" : names[u8(state_)], running && !failure, failure};
}

Result<> Lifecycle::transition(c2_lifecycle_event event)
{
	const State from = state_;
	const bool resettable = adapter_->hardware().capabilities().extended;

	switch (event) {
	case C2_LIFECYCLE_BUS_ERROR:
		if (from == State::running) {
			adapter_->hardware().device().mark_dead("its bus has had an error");
			c2_await_events(host_);
			c2_sleep(C2_RECOVERY_DELAY_MS);
		}
		[[fallthrough]];
	case C2_LIFECYCLE_STOP:
		if (from == State::running)
			take_down();
		state_ = State::stopped;
		return {};
	case C2_LIFECYCLE_SHUTDOWN:
		// Processes may still run, and must not take their queues' end for a destroy.
		c2_mark_alive(host_, false);
		if (from == State::running)
			halt();
		state_ = State::stopped;
		return {};
	case C2_LIFECYCLE_RECOVER:
		if (from == State::running && adapter_->hardware().device().dead() && resettable)
			take_down();
		else if (from != State::recovering)
			return {};
		break;
	case C2_LIFECYCLE_START:
		if (from == State::running)
			return {};
		break;
	}

	// The adapter is down, and is to be started.
	const Result<> started = from == State::created ? bring_up() : restart();
	if (started) {
		state_ = State::running;
	} else if (from == State::created || !resettable) {
		// A probe that fails is over, and without a reset no further attempt can go better.
		state_ = State::stopped;
	} else {
		state_ = State::recovering;
		schedule_retry(from != State::recovering, started.error());
	}
	return started;
}

// If this fails, the old Adapter stays, stopped: the interrupt handlers and ethtool need one.
Result<> Lifecycle::replace_adapter()
{
	if (!c2_is_present(host_))
		return fail(C2_ENODEV);
	auto fresh = TRY(Adapter::create(host_, resources_));
	c2_use_adapter(host_, fresh.get());
	adapter_ = std::move(fresh);
	return {};
}

Result<> Lifecycle::restart()
{
	TRY(replace_adapter());
	return bring_up();
}

Result<> Lifecycle::bring_up()
{
	c2_start_dma(host_);
	TRY(adapter_->start());
	c2_mark_alive(host_, true);
	const Result<> attached = attach_to_linux();
	if (!attached)
		take_down();
	return attached;
}

Result<> Lifecycle::attach_to_linux()
{
	// The interface takes the link's state from the query, so it comes before any link event.
	const Result<> ethernet = result_of(c2_attach_ethernet(host_));
	// The work starts even after a failure, since take_down() stops it.
	c2_start_work(host_);
	TRY(ethernet);
	if (!adapter_->hardware().capabilities().roce)
		TRY(result_of(c2_follow_network(host_)));
	return result_of(c2_register_device(host_));
}

// The device's users need events, and a check on the adapter's health, until the last has gone.
void Lifecycle::take_down()
{
	adapter_->wait_for_pending_connects();
	c2_unregister_device(host_);
	c2_unfollow_network(host_);
	halt();
}

void Lifecycle::halt()
{
	c2_stop_work(host_);
	c2_detach_ethernet(host_);
	adapter_->stop();
}

void Lifecycle::schedule_retry(bool first, c2_errno error)
{
	if (first) {
		c2_warn(host_, "the adapter does not come back (error %d): trying again", error);
		retry_delay_ms_ = first_retry_delay_ms;
	} else {
		retry_delay_ms_ = smaller(2 * retry_delay_ms_, longest_retry_delay_ms);
	}
	c2_schedule_recovery(host_, retry_delay_ms_);
}

} // namespace c2::driver
