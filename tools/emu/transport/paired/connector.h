/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Connects to the peer's adapter, and retries with back-off until the peer's QP is in RTR or the
// time limit is up.
#pragma once

#include "transport/iwarp/connector.h"
#include "verbs/queue_pair.h"

namespace c2::emu::paired {

class RetryingConnector : Pinned {
public:
	using Handler = std::function<void(std::optional<iwarp::MpaConnection>)>;

	// `done` is called once, from the event loop. It may retire the connector.
	RetryingConnector(iwarp::Context &context, const QueuePair &qp, Duration time_limit,
			  Handler done);

	// Ends the back-off, because a request is waiting, and sets a new time limit. An empty
	// limit means for ever.
	void retry_now(std::optional<Duration> time_limit);

private:
	void connect();
	void attempt_ended(iwarp::Connector::Outcome outcome);
	void finish(std::optional<iwarp::MpaConnection> connection);

	iwarp::Context &context_;
	iwarp::Connector::Options options_;
	Handler done_;
	std::unique_ptr<iwarp::Connector> attempt_;
	Duration back_off_ = std::chrono::milliseconds(20);
	Timer retry_;
	Timer deadline_;
};

} // namespace c2::emu::paired
