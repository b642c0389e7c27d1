/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The host's listeners, and the connection requests that await its answer.
#pragma once

#include <deque>

#include "transport/iwarp/acceptor.h"
#include "verbs/result.h"

namespace c2::emu::iwarp {

class ListenerTable : Pinned {
public:
	struct Options {
		net::ListenOptions socket;
		u32 backlog;
		u8 highest_revision;  // of MPA
		u32 max_private_data; // a request with more is rejected
		// Tells the host of a request, by the handles of the listener and the request.
		std::function<void(u32 listener, u32 request, const ConnectionRequest &)> report;
	};

	struct Listening {
		u32 handle;
		u16 port;
	};

	explicit ListenerTable(Context &context);

	Result<Listening> listen(const Options &options);
	// Rejects the requests that the host has not seen. Those that it has seen become orphans. A
	// program may still accept the ones that it holds, but Linux drops the others without
	// telling the adapter, so orphans are rejected after Context::orphan_timeout.
	Result<> stop_listening(u32 handle, std::span<const u32> unseen_requests);
	// Removes a reported request from the table, for the host to accept or reject.
	Result<ConnectionRequest> take(u32 request);
	std::size_t listener_count() const { return listeners_.size(); }

private:
	struct Listener {
		Options options;
		std::unique_ptr<Acceptor> acceptor;
		// Up to the backlog are reported to the host. The rest wait their turn.
		u32 reported = 0;
		std::deque<ConnectionRequest> waiting;
	};

	struct Reported {
		u32 listener;
		ConnectionRequest pending;
	};

	struct Orphan {
		u32 request;
		Clock::time_point deadline;
	};

	void reject(u32 request);
	void reject_oldest_orphan();
	void reject_expired_orphans();
	void enqueue(u32 handle, ConnectionRequest pending);
	void report_waiting(u32 handle);

	Context &context_;
	std::map<u32, Listener> listeners_;
	std::map<u32, Reported> requests_;
	// Oldest first. Some may have been answered since.
	std::deque<Orphan> orphans_;
	Timer orphan_timer_;
	u32 last_handle_ = 0;
};

} // namespace c2::emu::iwarp
