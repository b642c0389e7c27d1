/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The host's listeners, and the connection requests that await its answer.
#pragma once

#include "adapter/services.h"
#include "iwarp/acceptor.h"

namespace c2::emu {

class Switchboard : Pinned {
public:
	struct Options {
		net::ListenOptions socket;
		u64 context;
		u32 backlog;
		bool wide; // its events are in the extension's form
	};

	explicit Switchboard(Services &services);

	Answer<request::ListenCreate::Reply> listen(const Options &options);
	// Requests that the host has been told of become orphans. A program may still accept those
	// that it holds, but Linux drops the others without a word. So orphans are rejected later.
	Answer<> stop_listening(u32 handle);
	Answer<iwarp::Call> take(u32 request);
	std::size_t listener_count() const { return listeners_.size(); }

private:
	struct Listener {
		Options options;
		std::unique_ptr<iwarp::Acceptor> acceptor;
		// Up to the backlog are reported to the host. The rest wait their turn.
		u32 reported = 0;
		std::deque<iwarp::Call> waiting;
	};

	struct Reported {
		u32 listener;
		iwarp::Call call;
	};

	struct Orphan {
		u32 request;
		Clock::time_point deadline;
	};

	void reject_oldest_orphan();
	void reject_expired_orphans();
	void called(u32 handle, iwarp::Call call);
	void report_waiting(u32 handle);
	void report(u32 handle, const Listener &listener, u32 request, const iwarp::Call &call);

	Services &services_;
	std::map<u32, Listener> listeners_;
	std::map<u32, Reported> requests_;
	// Oldest first. Some may have been answered since.
	std::deque<Orphan> orphans_;
	Timer orphan_timer_;
	u32 last_handle_ = 0;
};

} // namespace c2::emu
