/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Where a host leaves the pattern that is known to work on the card (adapter.md).
#pragma once

#include <set>

#include <c2/types.h>

namespace c2::emu {

enum class Departure : u8 {
	reads_interrupt_disable,
	masks_network,
	quiesces_unfilled_ring,
	offers_small_buffer,
	rewrites_sent_descriptor,
};

// A classic adapter does what the host means, and logs each kind of departure once.
class Departures {
public:
	explicit Departures(bool enabled) : enabled_(enabled) {}

	void note(Departure departure);
	const std::set<Departure> &seen() const { return seen_; }

private:
	bool enabled_;
	std::set<Departure> seen_;
};

} // namespace c2::emu
