/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// What all of an adapter's connections share.
#pragma once

#include "iwarp/frame_reader.h"
#include "iwarp/frame_writer.h"
#include "net/socket.h"

namespace c2::emu {

class Counters {
public:
	u64 &operator[](Counter counter) { return values_[std::size_t(counter)]; }
	std::span<const u64> values() const { return values_; }

private:
	std::array<u64, std::size_t(Counter::count)> values_{};
};

namespace iwarp {

struct Context {
	EventLoop &loop;
	net::Network &network;
	net::Timeouts timeouts;
	net::Lingerer lingerer{loop, timeouts};
	Counters counters;
	ReaderSpace reader_space;
	WriterSpace writer_space;
	// For TCP's and MPA's handshakes together.
	Duration handshake_timeout = std::chrono::seconds(10);
	// For the host to answer a request whose listener it has closed. It is below
	// handshake_timeout, so that a caller which is a c2 hears the rejection.
	Duration orphan_timeout = std::chrono::seconds(8);
	// For a receive, on a standard connection. iWARP has no way to ask for a retry. But a Send
	// completes as soon as TCP has it, so a program that paces itself by completions, as it may
	// on InfiniBand, gets ahead of its peer's receives.
	Duration receive_timeout = std::chrono::seconds(1);
	// The least that a QP connected by GID waits for its peer. The usual settings give half a
	// second, which does not cover ARP, TCP and a slow guest.
	Duration min_retry_time = std::chrono::seconds(2);
	// A listener that is working through a burst of calls is not given up.
	Endpoint last_answerer{};
	Clock::time_point last_answer;
	// An injected fault.
	bool spoil_next_frame = false;
};

} // namespace iwarp
} // namespace c2::emu
