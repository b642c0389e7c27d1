/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Loses, reorders and duplicates arriving packets, as a bad network would.
#pragma once

#include <random>

#include "transport/roce/context.h"
#include "transport/roce/frame.h"

namespace c2::emu::roce {

class Impairment : Pinned {
public:
	using Sink = std::function<void(const Envelope &, ByteView packet)>;

	Impairment(const Context &context, Sink sink);

	// Gives the packet to the sink: once, twice, later or never.
	void pass(const Envelope &envelope, ByteView packet);

private:
	bool strikes(u8 percent);
	void release();

	const ImpairmentRates &rates_;
	Sink sink_;
	std::mt19937 random_;
	// The packet that waits for another to overtake it, while the timer runs.
	Envelope held_envelope_{};
	std::vector<u8> held_;
	Timer hold_;
};

} // namespace c2::emu::roce
