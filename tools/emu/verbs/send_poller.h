/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// A doorbell stops the guest for as long as dozens of posts take. So while posts come in a stream,
// the adapter stops asking for doorbells and polls those send queues on a timer.
#pragma once

#include <vector>

#include "base/batching_trial.h"
#include "verbs/reply_poller.h"

namespace c2::emu {

class SendPoller : Pinned {
public:
	class Queue : public PolledQueue {
	protected:
		~Queue() = default;

		// A queue that is told of its messages is polled while batches make it faster.
		void note_send()
		{
			batching_.note_operation(Clock::now(), std::exchange(last_was_send_, true));
		}
		void note_receive() { last_was_send_ = false; }

	private:
		friend SendPoller;

		BatchingTrial batching_;
		bool last_was_send_ = false;
		Clock::time_point last_work_;
		u32 lone_requests_ = 0; // in a row, each of which was all that a poll found
		bool polled_ = false;
		bool listed_ = false;	 // in `queues_`, which tick() prunes
		u32 lone_doorbells_ = 0; // so many of the next ones start no polling
	};

	SendPoller(EventLoop &loop, const std::optional<CpuSet> &poll_cpus)
		: timer_(loop, [this] { tick(); }), replies_(loop, poll_cpus)
	{
	}

	static bool polls(const Queue &queue) { return queue.polled_; }
	void doorbell_rang(Queue &queue);
	void note_work(Queue &queue, u32 requests);
	// Something came that the host may answer, and the answer should not wait for a poll.
	// A process may answer soon enough for a busy wait; the kernel does not.
	void expect_reply(Queue &queue, bool from_process);
	void forget(Queue &queue);

private:
	void tick();

	std::vector<Queue *> queues_;
	Clock::time_point last_work_;
	Duration interval_{};
	Timer timer_;
	ReplyPoller replies_;
};

} // namespace c2::emu
