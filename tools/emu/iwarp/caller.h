/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The active side of a connection's set-up.
#pragma once

#include "iwarp/mpa.h"

namespace c2::emu::iwarp {

class Caller : Pinned {
public:
	struct Options {
		Endpoint local;
		Endpoint remote;
		u8 traffic_class = 0;
		// A peer that hangs up on a revision is tried with the one below, down to the last.
		u8 revision = enhanced_revision;
		u8 last_revision = 0;
		bool crc = false;
		u16 ord = 0;
		u16 ird = 0;
		std::vector<u8> private_data;
	};

	// A rejection is connection_reset, and may have private data too.
	struct Outcome {
		std::expected<Link, Status> link;
		std::vector<u8> private_data;
	};

	// `done` is called once, from the event loop. It may retire the caller.
	Caller(Context &context, Options options, std::function<void(Outcome)> done);

	const Endpoint &local() const { return options_.local; }
	const Endpoint &remote() const { return options_.remote; }

private:
	void dial();
	void time_up();
	void send_request();
	void receive_reply();
	std::expected<Link, Status> agree(const MpaFrame &reply);
	std::unexpected<Status> terminate(Cause cause, bool crc);
	void finish(Outcome outcome);

	Context &context_;
	Options options_;
	std::function<void(Outcome)> done_;
	bool port_is_ours_;
	net::Connection connection_;
	std::optional<MpaReceiver> receiver_; // once the request has been sent
	static constexpr unsigned max_extensions = 12;
	unsigned extensions_ = 0;
	Status failure_ = Status::timed_out;
	Watch watch_;
	Timer timer_;
};

Status status_of(std::error_code error);

} // namespace c2::emu::iwarp
