// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "verbs/send_poller.h"

namespace c2::emu {
namespace {

// Posts this close together make a stream.
constexpr Duration stream_gap = std::chrono::microseconds(250);
// A queue is no longer polled once it has been idle this long, times the number of polled queues.
// The guest posts to them in turn, and may have to wait for a core in between.
constexpr Duration stream_pause = std::chrono::milliseconds(1);
constexpr Duration shortest_poll = std::chrono::microseconds(20);
constexpr Duration longest_poll = std::chrono::microseconds(160);
// Added to the interval for each queue, so that polling takes at most a tenth of the time.
constexpr Duration poll_per_queue = std::chrono::nanoseconds(500);

} // namespace

void SendPoller::doorbell_rang(Queue &queue)
{
	const bool is_reply = std::exchange(queue.replying_, false);
	if (is_reply || Clock::now() - last_work_ > stream_gap)
		return;
	queue.polled_ = true;
	if (!queue.listed_)
		queues_.push_back(&queue);
	queue.listed_ = true;
	if (!timer_.running()) {
		interval_ = shortest_poll;
		timer_.start(interval_);
	}
}

void SendPoller::expect_reply(Queue &queue)
{
	queue.replying_ = true;
	if (std::exchange(queue.polled_, false))
		queue.request_doorbells();
}

void SendPoller::forget(Queue &queue)
{
	if (queue.listed_)
		std::erase(queues_, &queue);
}

void SendPoller::tick()
{
	const Clock::time_point oldest = Clock::now() - stream_pause * int(queues_.size());
	bool filling = false;
	std::erase_if(queues_, [&](Queue *queue) {
		filling |= queue->polled_ && queue->poll();
		if (queue->last_work_ < oldest && std::exchange(queue->polled_, false))
			queue->request_doorbells();
		queue->listed_ = queue->polled_;
		return !queue->listed_;
	});
	// A poll costs as much as a doorbell, so the interval grows unless a queue is filling up.
	interval_ = filling ? larger(interval_ * 3 / 4, shortest_poll)
			    : smaller(interval_ * 5 / 4, longest_poll);
	if (!queues_.empty())
		timer_.start(interval_ + poll_per_queue * int(queues_.size()));
}

} // namespace c2::emu
