// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "reactor.h"

namespace c2link {
namespace detail {
namespace {

// Busy polling looks at the descriptors and the clock once in this many spins. A spin that finds
// work takes longer, so it counts as several.
constexpr int spins_between_full_polls = 2048;
constexpr int spins_for_work = 16;
// One alarm often starts another, but a chain of them must not starve the network.
constexpr int alarm_rounds = 4;
// Longer delays are cut to this one, since they would overflow the clock.
constexpr Duration longest_delay = std::chrono::hours(24 * 365 * 100);

class TimerCore final : public Part {
public:
	TimerCore(Reactor &reactor, std::function<void()> on_expiry)
		: Part(reactor),
		  alarm(*this, [this, handler = std::move(on_expiry)] { call(handler); })
	{
	}

	Alarm alarm;
};

} // namespace

void Discard::operator()(Part *part) const noexcept
{
	std::unique_ptr<Part> owner(part);
	part->discarded_ = true;
	part->release();
	if (part->reactor_.dispatching_)
		part->reactor_.discarded_.push_back(std::move(owner));
}

void Alarm::start(Duration delay)
{
	cancel();
	Reactor &reactor = owner_.reactor();
	const Time time =
		delay > Duration() ? reactor.now() + std::min(delay, longest_delay) : Time();
	place_ = reactor.alarms_.emplace(std::pair(time, reactor.alarms_started_++), this).first;
	pending_ = true;
	if (!reactor.dispatching_)
		reactor.wake_at(time);
}

void Alarm::soon()
{
	if (!pending_ || place_->first.first != Time())
		start({});
}

void Alarm::cancel()
{
	if (std::exchange(pending_, false))
		owner_.reactor().alarms_.erase(place_);
}

void Reactor::dispatch()
{
	enter();
	run_turn(PollMode::armed);
	leave();
}

void Reactor::run(Duration busy_poll)
{
	enter();
	while (!interrupted()) {
		run_turn(has_urgent_alarm() ? PollMode::armed : PollMode::blocking);
		if (busy_poll <= Duration())
			continue;
		for (Time last_work = now(); !interrupted() && now() - last_work < busy_poll;) {
			bool worked = false;
			for (int spins = 0; spins < spins_between_full_polls && !interrupted();
			     spins++) {
				if (run_turn(PollMode::cqs_only)) {
					worked = true;
					spins += spins_for_work;
				}
			}
			if (!interrupted() && (run_turn(PollMode::unarmed) || worked))
				last_work = now();
		}
	}
	stopping_ = false;
	// Spinning leaves the completion queues unarmed, which the next dispatch puts right.
	if (busy_poll > Duration())
		wake_at(Time());
	leave();
}

void Reactor::enter()
{
	require(!dispatching_, "a handler cannot call dispatch() or run()");
	dispatching_ = true;
}

void Reactor::leave()
{
	dispatching_ = false;
	if (!alarms_.empty())
		wake_at(alarms_.begin()->first.first);
	if (thrown_)
		std::rethrow_exception(std::exchange(thrown_, nullptr));
}

bool Reactor::run_turn(PollMode mode)
{
	if (mode == PollMode::blocking && !alarms_.empty())
		wake_at(alarms_.begin()->first.first);
	bool worked = false;
	try {
		worked = poll(mode);
		if (mode != PollMode::cqs_only && !alarms_.empty())
			worked |= fire_alarms(now());
		for (int round = 0; round < alarm_rounds && has_urgent_alarm(); round++)
			worked |= fire_alarms(Time());
	} catch (...) {
		thrown_ = std::current_exception();
	}
	// Destroying one part may discard others.
	while (!discarded_.empty())
		std::exchange(discarded_, {}).clear();
	return worked;
}

bool Reactor::fire_alarms(Time time)
{
	const uint64_t started_before = alarms_started_;
	bool fired = false;
	for (auto next = alarms_.begin(); next != alarms_.end() && next->first.first <= time;) {
		const auto key = next->first;
		if (key.second < started_before) {
			Alarm &alarm = *next->second;
			alarm.cancel();
			if (!alarm.owner_.discarded())
				alarm.action_();
			fired = true;
		}
		next = alarms_.upper_bound(key);
	}
	return fired;
}

bool Reactor::has_urgent_alarm() const
{
	return !alarms_.empty() && alarms_.begin()->first.first == Time();
}

} // namespace detail

using detail::Access;

Loop::Loop(std::unique_ptr<detail::Reactor> reactor) : reactor_(std::move(reactor)) {}

Loop::~Loop() = default;

int Loop::fd() const
{
	return reactor_->fd();
}

void Loop::dispatch()
{
	reactor_->dispatch();
}

void Loop::run(Duration busy_poll)
{
	reactor_->run(busy_poll);
}

void Loop::stop()
{
	reactor_->stop();
}

void Loop::set_long_message_budget(size_t bytes)
{
	reactor_->budget().set_limit(bytes);
}

Timer::Timer(Loop &loop, std::function<void()> on_expiry)
{
	Access::create<detail::TimerCore>(*this, Access::reactor(loop), std::move(on_expiry));
}

void Timer::start(Duration delay)
{
	Access::core<detail::TimerCore>(*this).alarm.start(delay);
}

void Timer::cancel()
{
	Access::core<detail::TimerCore>(*this).alarm.cancel();
}

} // namespace c2link
