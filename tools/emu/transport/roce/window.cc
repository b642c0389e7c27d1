// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/roce/window.h"

namespace c2::emu::roce {
namespace {

using namespace std::chrono_literals;

// A port's receive queue has room for eight such windows, even of frames that hold one packet.
constexpr double largest_window = 512;
constexpr double smallest_window = 2;
constexpr double initial_window = 16;
// Of queueing. It is below the shortest timeout, and above a peer's usual wait for a core.
constexpr Duration target_delay = 10ms;
constexpr Duration lossy_time = 1s;
constexpr u32 largest_probe = 1 << 20;

} // namespace

CongestionWindow::CongestionWindow(EventLoop &loop)
	: size_(initial_window), serve_task_(loop, [this] { serve(); }),
	  probe_timer_(loop, [this] { probe(); })
{
}

Duration CongestionWindow::probe_timeout() const
{
	return 2 * round_trip_ + 1ms;
}

u32 CongestionWindow::room() const
{
	return u32(size_) - u32(smaller(sent_ - released_, u64(size_)));
}

// At most once in a round trip. Returns true if the window is as small as it may be already.
bool CongestionWindow::shrink(double factor, double floor)
{
	if (released_ <= shrunk_at_)
		return false;
	shrunk_at_ = sent_;
	return std::exchange(size_, larger(size_ * factor, smaller(size_, floor))) < floor + 1;
}

// A loss may have nothing to do with congestion, so it does not take the window all the way down.
void CongestionWindow::note_loss()
{
	lossy_until_ = Clock::now() + lossy_time;
	shrink(0.5, initial_window);
}

// An answer that does not fit the last try is to an earlier one, so the round trip has grown.
void CongestionWindow::note_late_answer(Duration since_first_try, Duration since_last_try)
{
	if (since_last_try > probe_timeout())
		adjust(0, since_first_try, Clock::now());
	note_loss();
}

void CongestionWindow::adjust(u32 answered, std::optional<Duration> round_trip,
			      Clock::time_point now)
{
	bool is_idle = false;
	if (round_trip) {
		round_trip_ = *round_trip;
		base_round_trip_ = smaller(base_round_trip_, *round_trip);
		const Duration delay = *round_trip - base_round_trip_;
		if (delay > target_delay) {
			// A delay that the smallest window still has is the path's own.
			if (shrink(0.75 * (base_round_trip_ + target_delay) / *round_trip,
				   smallest_window))
				base_round_trip_ = *round_trip;
			return;
		}
		is_idle = delay < target_delay / 4 && !is_lossy(now);
	}
	// In a round trip, the window doubles on an idle path, and otherwise gains one packet.
	size_ = smaller(size_ + (is_idle ? answered : answered / size_), largest_window);
}

void CongestionWindow::serve()
{
	while (!queue_.empty() && room())
		serve_next();
}

void CongestionWindow::serve_next()
{
	QpWindow &next = *queue_.begin()->second;
	queue_.erase(*std::exchange(next.place_, {}));
	served_ = &next;
	next.on_turn_();
	served_ = nullptr;
}

// The window may be full of packets that nobody will answer, so queued QPs send one each beyond it.
// The peer may also just be late, so they are few at first, and double while that goes on.
void CongestionWindow::probe()
{
	const Clock::time_point now = Clock::now();
	const Duration timeout = probe_timeout();
	if (now >= last_answer_ + timeout && !queue_.empty()) {
		const bool goes_on = now < std::exchange(last_probe_, now) + 4 * timeout;
		probe_size_ = goes_on ? smaller(2 * probe_size_, largest_probe) : 1;
		probing_ = true;
		for (const u64 end = sent_ + probe_size_; sent_ < end && !queue_.empty();)
			serve_next();
		probing_ = false;
	}
	if (!queue_.empty())
		probe_timer_.start(now < last_answer_ + timeout ? last_answer_ + timeout - now
								: timeout);
}

void QpWindow::move_to(std::shared_ptr<CongestionWindow> shared)
{
	rewind();
	shared_ = std::move(shared);
	last_sent_ = rewound_at_ = virtual_finish_ = 0;
}

bool QpWindow::is_overtaken() const
{
	return !bursts_.empty() && bursts_.front().end < shared_->answered_;
}

// An overtaken QP has lost packets, or its peer. One packet more is enough to draw a NAK.
u32 QpWindow::room() const
{
	const u32 room = limit_ - smaller(in_flight_, limit_);
	return is_overtaken() ? room && bursts_.size() == 1 : room;
}

u32 QpWindow::admit()
{
	CongestionWindow &shared = *shared_;
	const bool has_turn = std::exchange(shared.served_, nullptr) == this;
	if (shared.probing_)
		return has_turn && !in_flight_;
	if (!room() || place_)
		return 0;
	if (shared.room() && (has_turn || shared.queue_.empty()))
		return smaller(room(), shared.room());

	// It goes before its equals, so that a quiet QP is next.
	const u64 start = larger(virtual_finish_, shared.virtual_time_);
	place_ = shared.queue_.emplace_hint(shared.queue_.lower_bound(start), start, this);
	if (!shared.probe_timer_.running())
		shared.probe_timer_.start(shared.probe_timeout());
	return 0;
}

// However long a Read is, it leaves room for the other QPs.
void QpWindow::sent(u32 count, Clock::time_point now)
{
	CongestionWindow &shared = *shared_;
	in_flight_ += count;
	last_sent_ = shared.sent_ += smaller(count, packets);
	// Until the last try has been overtaken, an answer may be to that (Karn's algorithm).
	bursts_.push({last_sent_, count, shared.answered_ >= rewound_at_, now});
	shared.virtual_time_ = larger(shared.virtual_time_, virtual_finish_);
	virtual_finish_ = shared.virtual_time_ + count;
}

void QpWindow::answered(u32 count, bool timely, Clock::time_point now)
{
	CongestionWindow &shared = *shared_;
	shared.last_answer_ = now;
	limit_ = packets;
	std::optional<Duration> round_trip;
	for (u32 left = count; left && in_flight_;) {
		Burst &burst = bursts_.front();
		const u32 part = smaller(left, burst.unanswered);
		left -= part;
		in_flight_ -= part;
		burst.unanswered -= part;
		shared.answered_ =
			larger(shared.answered_, burst.end - smaller(burst.unanswered, packets));
		if (timely && burst.timed)
			round_trip = now - burst.time;
		if (!burst.unanswered)
			bursts_.pop();
	}
	shared.released_ = larger(shared.released_, shared.answered_);
	shared.adjust(count, round_trip, now);
	if (!shared.queue_.empty())
		shared.serve_task_.schedule();
}

void QpWindow::rewind(bool to_one)
{
	CongestionWindow &shared = *shared_;
	// A retry pays only for its first packet.
	virtual_finish_ -= in_flight_ - (in_flight_ > 0);
	bursts_.clear();
	in_flight_ = 0;
	limit_ = to_one ? 1 : packets;
	rewound_at_ = last_sent_;
	shared.released_ = larger(shared.released_, last_sent_);
	if (place_)
		shared.queue_.erase(*std::exchange(place_, {}));
	if (!shared.queue_.empty())
		shared.serve_task_.schedule();
}

// The time that a packet spends queued behind the port's own does not count.
Clock::time_point QpWindow::deadline(Clock::time_point since, Duration timeout) const
{
	const Clock::time_point heard = shared_->last_answer_;
	return larger((is_overtaken() ? since : larger(since, heard)) + timeout,
		      smaller(since, heard) + shared_->probe_timeout());
}

} // namespace c2::emu::roce
