/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// A doorbell stops the guest for as long as dozens of posts take. So while posts come in a stream,
// the adapter stops asking for doorbells and polls those send queues on a timer.
#pragma once

#include <vector>

#include "base/event_loop.h"

namespace c2::emu {

class SendPoller : Pinned {
public:
	class Queue {
	protected:
		~Queue() = default;

	private:
		friend SendPoller;

		// Processes what has been posted. Returns whether the queue was more than half
		// full.
		virtual bool poll() = 0;
		// Asks for doorbells again.
		virtual void request_doorbells() = 0;

		Clock::time_point last_work_;
		bool polled_ = false;
		bool listed_ = false;	// in `queues_`, which tick() prunes
		bool replying_ = false; // the next doorbell is for a reply, and starts no polling
	};

	explicit SendPoller(EventLoop &loop) : timer_(loop, [this] { tick(); }) {}

	static bool polls(const Queue &queue) { return queue.polled_; }
	void doorbell_rang(Queue &queue);
	void note_work(Queue &queue) { last_work_ = queue.last_work_ = Clock::now(); }
	// Something came that the host may answer, and the answer should not wait for a poll.
	static void expect_reply(Queue &queue);
	void forget(Queue &queue);

private:
	void tick();

	std::vector<Queue *> queues_;
	Clock::time_point last_work_;
	Duration interval_{};
	Timer timer_;
};

} // namespace c2::emu
