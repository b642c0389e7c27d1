// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "life.h"

namespace c2::driver {
namespace {

// The delay before the next attempt at recovery doubles from the first to the longest.
constexpr unsigned first_retry_delay_ms = 100;
constexpr unsigned longest_retry_delay_ms = 10'000;

} // namespace

Result<Owned<Life>> Life::create(c2_host *host, const c2_resources &resources)
{
	auto life = TRY(make<Life>(host, resources));
	TRY(life->replace_adapter());
	return life;
}

// If this fails, the old Adapter stays, stopped: the interrupt handlers and ethtool need one.
Result<> Life::replace_adapter()
{
	if (!c2_is_present(host_))
		return fail(C2_ENODEV);
	auto fresh = TRY(Adapter::create(host_, resources_));
	c2_use_adapter(host_, fresh.get());
	adapter_ = std::move(fresh);
	return {};
}

Result<> Life::bring_up()
{
	c2_start_dma(host_);
	TRY(adapter_->start());
	c2_mark_alive(host_, true);

	// Before the work, so that a link event is not undone by the state that the query gave.
	int code = c2_attach_ethernet(host_);
	c2_start_work(host_);
	if (!code)
		code = c2_follow_network(host_);
	if (!code)
		code = c2_register_device(host_);
	if (code)
		take_down();
	return result_of(code);
}

// The device's users need events, and a check on the adapter's health, until the last has gone.
void Life::take_down()
{
	c2_unregister_device(host_);
	c2_unfollow_network(host_);
	halt_adapter();
}

void Life::halt_adapter()
{
	c2_stop_work(host_);
	c2_detach_ethernet(host_);
	adapter_->stop();
}

// Only an extended adapter can be reset, so only there can a further attempt go better.
Result<> Life::restart()
{
	const Result<> started = replace_adapter().and_then([&] { return bring_up(); });
	if (started) {
		state_ = State::running;
		return {};
	}
	if (!resources_.extended) {
		state_ = State::stopped;
		return started;
	}

	if (std::exchange(state_, State::recovering) == State::recovering) {
		retry_delay_ms_ = smaller(2 * retry_delay_ms_, longest_retry_delay_ms);
	} else {
		retry_delay_ms_ = first_retry_delay_ms;
		c2_warn(host_, "the adapter does not come back (error %d): trying again",
			started.error());
	}
	c2_schedule_recovery(host_, retry_delay_ms_);
	return started;
}

Result<> Life::start()
{
	if (state_ != State::created)
		return restart();
	state_ = State::stopped;
	TRY(bring_up());
	state_ = State::running;
	return {};
}

void Life::stop()
{
	if (std::exchange(state_, State::stopped) == State::running)
		take_down();
}

void Life::halt()
{
	if (std::exchange(state_, State::stopped) == State::running)
		halt_adapter();
}

void Life::recover()
{
	const bool has_died = state_ == State::running && adapter_->device.dead();
	if (has_died && resources_.extended)
		take_down();
	else if (state_ != State::recovering)
		return;
	(void)restart();
}

} // namespace c2::driver

using namespace c2::driver;

int c2_life_create(c2_host *host, const c2_resources *resources, c2_life **life)
{
	return hand_over(Life::create(host, *resources), life);
}

void c2_life_destroy(c2_life *life)
{
	Delete{}(&Life::of(life));
}

int c2_life_start(c2_life *life)
{
	return code_of(Life::of(life).start());
}

void c2_life_stop(c2_life *life)
{
	Life::of(life).stop();
}

void c2_life_halt(c2_life *life)
{
	Life::of(life).halt();
}

void c2_life_recover(c2_life *life)
{
	Life::of(life).recover();
}
