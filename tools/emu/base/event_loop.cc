// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "base/event_loop.h"

#include <algorithm>
#include <span>

#include "base/log.h"

namespace c2::emu {
namespace {

constexpr auto long_overdue = std::chrono::seconds(1);

} // namespace

EventLoop::EventLoop()
	: epoll_(must(epoll_create1(EPOLL_CLOEXEC), "create an epoll set")),
	  essential_epoll_(must(epoll_create1(EPOLL_CLOEXEC), "create an epoll set"))
{
}

EventLoop::~EventLoop()
{
	destroy_retired();
}

void EventLoop::pause(Clock::time_point until, std::function<void()> on_end)
{
	paused_until_ = until;
	on_pause_end_ = std::move(on_end);
}

void EventLoop::resume()
{
	paused_until_.reset();
	on_pause_end_ = {};
}

void EventLoop::turn(std::optional<Duration> timeout)
{
	if (paused_until_) {
		turn_paused(timeout);
		return;
	}
	if (!tasks_.empty() || !retired_.empty()) {
		timeout = Duration::zero();
	} else if (!timers_.empty()) {
		const Duration next =
			std::max(timers_.begin()->first - Clock::now(), Duration::zero());
		timeout = std::min(next, timeout.value_or(next));
	}
	// Descriptors come first, so that no timeout expires for input that has already arrived.
	if (serve(epoll_, timeout))
		fire_timers();
	run_tasks();
	destroy_retired();
}

void EventLoop::turn_paused(std::optional<Duration> timeout)
{
	const Duration left = *paused_until_ - Clock::now();
	if (left > Duration::zero()) {
		serve(essential_epoll_, std::min(left, timeout.value_or(left)));
		return;
	}
	const std::function<void()> on_end = std::move(on_pause_end_);
	resume();
	if (on_end)
		on_end();
}

// Returns false if the wait was interrupted, as it is when a stopped process continues.
bool EventLoop::serve(const Fd &epoll, std::optional<Duration> timeout)
{
	const auto nanoseconds = std::chrono::nanoseconds(timeout.value_or(Duration{})).count();
	const timespec limit = {nanoseconds / std::nano::den, nanoseconds % std::nano::den};
	const int count = epoll_pwait2(epoll.get(), ready_.data(), int(ready_.size()),
				       timeout ? &limit : nullptr, nullptr);
	if (count < 0 && errno == EINTR)
		return false;
	ready_count_ = must(count, "wait for events");
	for (const epoll_event &event : std::span(ready_.data(), ready_count_))
		if (auto *watch = static_cast<Watch *>(event.data.ptr))
			watch->handler_(event.events);
	ready_count_ = 0;
	return true;
}

void EventLoop::fire_timers()
{
	if (timers_.empty())
		return;
	const auto now = Clock::now();
	while (!timers_.empty() && timers_.begin()->first <= now) {
		const Duration overdue = now - timers_.begin()->first;
		Timer &timer = *timers_.begin()->second;
		if (overdue > long_overdue && !timer.started_over_) {
			timer.start(timer.delay_);
			timer.started_over_ = true;
		} else {
			timer.stop();
			timer.handler_();
		}
	}
}

// A task that another schedules waits for the next turn, so tasks cannot starve the descriptors.
void EventLoop::run_tasks()
{
	const std::size_t count = tasks_.size();
	for (std::size_t index = 0; index < count; ++index) {
		if (Task *task = std::exchange(tasks_[index], nullptr)) {
			task->scheduled_ = false;
			task->handler_();
		}
	}
	tasks_.erase(tasks_.begin(), tasks_.begin() + std::ptrdiff_t(count));
}

void EventLoop::destroy_retired()
{
	// A destructor may retire further objects.
	while (!retired_.empty())
		std::exchange(retired_, {});
}

void Watch::set(int fd, u32 events)
{
	if (fd != fd_)
		stop();
	else if (events == events_)
		return;
	epoll_event event = {.events = events, .data = {.ptr = this}};
	const int operation = fd_ < 0 ? EPOLL_CTL_ADD : EPOLL_CTL_MOD;
	if (epoll_ctl(loop_.epoll_.get(), operation, fd, &event) < 0 ||
	    (essential_ && epoll_ctl(loop_.essential_epoll_.get(), operation, fd, &event) < 0)) {
		log("cannot watch a descriptor: {}", last_error().message());
		return;
	}
	fd_ = fd;
	events_ = events;
}

void Watch::stop()
{
	if (fd_ < 0)
		return;
	if (essential_)
		epoll_ctl(loop_.essential_epoll_.get(), EPOLL_CTL_DEL, fd_, nullptr);
	epoll_ctl(loop_.epoll_.get(), EPOLL_CTL_DEL, std::exchange(fd_, -1), nullptr);
	for (epoll_event &event : std::span(loop_.ready_.data(), loop_.ready_count_))
		if (event.data.ptr == this)
			event.data.ptr = nullptr;
}

void Timer::start(Duration delay)
{
	stop();
	delay_ = delay;
	started_over_ = false;
	place_ = loop_.timers_.emplace(Clock::now() + delay, this);
}

void Timer::stop()
{
	if (place_)
		loop_.timers_.erase(*place_);
	place_.reset();
}

void Task::schedule()
{
	if (!std::exchange(scheduled_, true))
		loop_.tasks_.push_back(this);
}

void Task::cancel()
{
	if (std::exchange(scheduled_, false))
		std::ranges::replace(loop_.tasks_, this, nullptr);
}

} // namespace c2::emu
