/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// How QPs that were connected by GID and QP number find each other.
//
// Each such QP dials its own connection when it is ready to send, and sends its requests there; the
// responses and acknowledgements come back on it. So the two directions are as independent as on
// RoCE, and a responder without a receive can simply stop reading.
#pragma once

#include "adapter/services.h"
#include "iwarp/caller.h"

namespace c2::emu {

// The private data of the MPA request.
struct PairingRequest {
	static constexpr u32 expected_magic = 0x63327031; // "c2p1"

	Be<u32> magic = expected_magic;
	Be<u32> destination_qp;
	Be<u32> source_qp;
	u8 rnr_retry;
	Bytes<3> reserved;
};

inline constexpr u8 pairing_revision = 1;

struct Pairing {
	Path path{};
	u32 peer_qp = 0;
	// In InfiniBand's encodings.
	u8 rnr_timer = 0;
	u8 timeout = 1;
	u8 retry_count = 0;
	u8 rnr_retry = 0;

	// Both are empty for "for ever".
	std::optional<Duration> retry_time(Duration at_least) const;
	std::optional<Duration> rnr_time(u8 peer_rnr_retry) const;
};

// Dials until the peer's QP is ready to receive, or the time is up.
class PairDialler : Pinned {
public:
	// `done` is called once, from the event loop. It may retire the dialler.
	PairDialler(Services &services, const Pairing &pairing, u32 own_qp, u16 ord,
		    std::function<void(std::optional<iwarp::Link>)> done);

	// A request is waiting: tries at once, and for that long from now.
	void hurry(std::optional<Duration> time);

private:
	void dial();
	void answered(iwarp::Caller::Outcome outcome);
	void finish(std::optional<iwarp::Link> link);

	Services &services_;
	iwarp::Caller::Options options_;
	std::function<void(std::optional<iwarp::Link>)> done_;
	std::unique_ptr<iwarp::Caller> caller_;
	Duration pause_ = std::chrono::milliseconds(20);
	Timer retry_;
	Timer deadline_;
};

} // namespace c2::emu
