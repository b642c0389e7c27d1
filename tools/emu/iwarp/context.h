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
	net::Lingerer lingerer{loop};
	Counters counters;
	ReaderSpace reader_space;
	WriterSpace writer_space;
	// For TCP's and MPA's handshakes together.
	Duration handshake_timeout = std::chrono::seconds(10);
	// A listener that is working through a burst of calls is not given up.
	Endpoint last_answerer{};
	Clock::time_point last_answer;
	// An injected fault.
	bool spoil_next_frame = false;
};

} // namespace iwarp
} // namespace c2::emu
