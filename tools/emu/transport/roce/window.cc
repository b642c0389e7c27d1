// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/roce/window.h"

namespace c2::emu::roce {
namespace {

// QPs whose peers are dead hold up the port's others for at most this long.
constexpr Duration longest_charge = std::chrono::milliseconds(50);
constexpr u32 smallest_limit = 8;

} // namespace

PortWindow::PortWindow(EventLoop &loop)
	: serve_task_(loop, [this] { serve_waiting(); }),
	  forgive_timer_(loop, [this] { forgive(); })
{
}

void PortWindow::serve_waiting()
{
	while (!waiting_.empty() && in_flight_ < packets) {
		QpWindow &next = *waiting_.front();
		waiting_.pop_front();
		next.place_in_line_.reset();
		served_ = &next;
		next.on_turn_();
		served_ = nullptr;
	}
}

void PortWindow::forgive()
{
	if (waiting_.empty())
		return;
	++epoch_;
	in_flight_ = 0;
	forgive_timer_.start(longest_charge);
	serve_waiting();
}

bool QpWindow::admit()
{
	if (is_at_limit() || place_in_line_)
		return false;
	if (port_.in_flight_ < PortWindow::packets &&
	    (port_.waiting_.empty() || port_.served_ == this))
		return true;
	place_in_line_ = port_.waiting_.insert(port_.waiting_.end(), this);
	if (!port_.forgive_timer_.running())
		port_.forgive_timer_.start(longest_charge);
	return false;
}

void QpWindow::sent(u32 count)
{
	if (std::exchange(epoch_, port_.epoch_) != port_.epoch_)
		charged_ = 0;
	in_flight_ += count;
	charged_ += count;
	port_.in_flight_ += count;
}

void QpWindow::release(u32 count)
{
	in_flight_ -= smaller(count, in_flight_);
	if (epoch_ != port_.epoch_ || charged_ <= in_flight_)
		return;
	port_.in_flight_ -= charged_ - in_flight_;
	charged_ = in_flight_;
	if (!port_.waiting_.empty())
		port_.serve_task_.schedule();
}

void QpWindow::acknowledged(u32 count)
{
	release(count);
	probing_ = false;
	limit_ = smaller(limit_ + 1, packets);
}

void QpWindow::rewind_after_loss()
{
	release(in_flight_);
	limit_ = larger(limit_ / 2, smallest_limit);
}

void QpWindow::rewind_and_probe()
{
	release(in_flight_);
	probing_ = true;
}

void QpWindow::close()
{
	if (place_in_line_)
		port_.waiting_.erase(*place_in_line_);
	place_in_line_.reset();
	release(in_flight_);
}

} // namespace c2::emu::roce
