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
// A host whose posts each come alone is waiting for each completion, and polling only delays it. So
// after that many, it gets to ring for a while.
constexpr u32 most_lone_requests = 8;
constexpr u32 doorbells_after_lone_requests = 1024;

} // namespace

void SendPoller::doorbell_rang(Queue &queue)
{
	if (queue.lone_doorbells_) {
		--queue.lone_doorbells_;
		return;
	}
	if (Clock::now() - last_work_ > stream_gap && !queue.batching_.batches())
		return;
	queue.polled_ = true;
	if (!queue.listed_)
		queues_.push_back(&queue);
	queue.listed_ = true;
	if (!timer_.running()) {
		interval_ = larger(shortest_poll, queue.batching_.patience());
		timer_.start(interval_);
	}
}

void SendPoller::note_work(Queue &queue, u32 requests)
{
	last_work_ = queue.last_work_ = Clock::now();
	replies_.note_work(queue);
	const bool lone =
		queue.polled_ && requests == 1 && queues_.size() == 1 && !queue.batching_.batches();
	queue.lone_requests_ = lone ? queue.lone_requests_ + 1 : 0;
	if (queue.lone_requests_ == most_lone_requests) {
		queue.polled_ = false;
		queue.lone_doorbells_ = doorbells_after_lone_requests;
	}
}

void SendPoller::expect_reply(Queue &queue, bool from_process)
{
	if (queue.batching_.batches())
		return;
	queue.lone_doorbells_ = 1;
	if (std::exchange(queue.polled_, false))
		queue.request_doorbells();
	if (from_process)
		replies_.expect_reply(queue);
}

void SendPoller::forget(Queue &queue)
{
	replies_.forget(queue);
	if (queue.listed_)
		std::erase(queues_, &queue);
}

void SendPoller::tick()
{
	const Clock::time_point oldest = Clock::now() - stream_pause * int(queues_.size());
	bool filling = false;
	Duration longest = Duration::max();
	std::erase_if(queues_, [&](Queue *queue) {
		filling |= queue->polled_ && queue->poll();
		if (queue->last_work_ < oldest && std::exchange(queue->polled_, false))
			queue->request_doorbells();
		longest = smaller(longest, queue->batching_.batches() ? queue->batching_.patience()
								      : longest_poll);
		queue->listed_ = queue->polled_;
		return !queue->listed_;
	});
	// A poll costs as much as a doorbell, so the interval grows unless a queue is filling up.
	interval_ = larger(smaller(interval_ * (filling ? 3 : 5) / 4, longest), shortest_poll);
	if (!queues_.empty())
		timer_.start(interval_ + poll_per_queue * int(queues_.size()));
}

} // namespace c2::emu
