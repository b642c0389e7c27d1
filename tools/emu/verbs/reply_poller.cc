// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "verbs/reply_poller.h"

namespace c2::emu {
namespace {

// A wait in vain costs as much as this many prompt replies save.
constexpr int penalty = 4;
// Where the score restarts when polling has not paid.
constexpr int lowest_score = -4096;
// All other work is slower away from the guest's CPU, so the adapter returns after such a lull.
constexpr Duration idle_time = std::chrono::milliseconds(20);

} // namespace

ReplyPoller::ReplyPoller(EventLoop &loop, const std::optional<CpuSet> &cpus)
	: cpus_(cpus), spin_task_(loop, [this] { spin(); }),
	  idle_timer_(loop, [this] { check_idle(); })
{
}

void ReplyPoller::expect_reply(PolledQueue &queue)
{
	if (!cpus_)
		return;
	end_wait(false);
	awaited_ = &queue;
	const Clock::time_point now = Clock::now();
	if (now - std::exchange(awaited_since_, now) > idle_time)
		score_ = larger(score_, 0);
	if (home_) {
		queue.suppress_doorbells();
		spin_task_.schedule();
	}
}

void ReplyPoller::note_work(const PolledQueue &queue)
{
	if (awaited_ == &queue)
		end_wait(Clock::now() - awaited_since_ <
			 (home_ ? longest_wait : longest_wait_for_doorbell));
}

void ReplyPoller::forget(const PolledQueue &queue)
{
	if (awaited_ == &queue)
		awaited_ = nullptr;
}

// Each look is a task of its own, so the descriptors and the timers are served in between.
void ReplyPoller::spin()
{
	if (awaited_)
		awaited_->poll();
	if (awaited_ && Clock::now() - awaited_since_ < longest_wait)
		spin_task_.schedule();
	else
		end_wait(false);
}

void ReplyPoller::end_wait(bool prompt)
{
	PolledQueue *const queue = std::exchange(awaited_, nullptr);
	if (!queue)
		return;
	if (home_) {
		spin_task_.cancel();
		queue->request_doorbells();
	}
	if (prompt)
		score_ = smaller(score_ + 1, top_score);
	else if (score_ > 0)
		score_ = larger(score_ - penalty, 0);

	if (score_ == top_score && !home_) {
		leave_home();
	} else if (score_ == 0 && home_) {
		go_home();
		score_ = lowest_score;
	}
}

void ReplyPoller::check_idle()
{
	if (Clock::now() - awaited_since_ < idle_time) {
		idle_timer_.start(idle_time);
		return;
	}
	end_wait(false);
	go_home();
}

void ReplyPoller::leave_home()
{
	const CpuSet home = CpuSet::of_process();
	if (!cpus_ || !cpus_->enter())
		return;
	home_ = home;
	idle_timer_.start(idle_time);
}

void ReplyPoller::go_home()
{
	score_ = 0;
	idle_timer_.stop();
	if (const std::optional<CpuSet> home = std::exchange(home_, {}))
		home->enter();
}

} // namespace c2::emu
