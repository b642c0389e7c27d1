/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Finds out that a peer has stopped answering.
#pragma once

#include "base/event_loop.h"

namespace c2::emu::net {

enum class PeerState : u8 {
	idle, // it owes no answer
	responsive,
	silent,
};

// Whether the peer's TCP has been heard from within `interval`. One that keeps its window closed,
// and answers the probes, is responsive. It is idle once it has acknowledged all that was written.
PeerState tcp_peer_state(const Fd &socket, Duration interval);

// Samples a peer's state at intervals, and expires after a whole timeout of silence.
//
// It counts samples and does not read the clock, so a pause of this process is not held against
// the peer. It stops by itself when the peer is idle, so an idle connection costs nothing.
class SilenceTimer : Pinned {
public:
	SilenceTimer(EventLoop &loop, std::function<PeerState(Duration interval)> sample,
		     std::function<void()> on_expiry);

	bool running() const { return timer_.running(); }
	void start(Duration timeout);
	void stop() { timer_.stop(); }

private:
	void take_sample();

	std::function<PeerState(Duration)> sample_;
	std::function<void()> on_expiry_;
	Duration interval_{};
	unsigned silent_samples_ = 0;
	Timer timer_;
};

} // namespace c2::emu::net
