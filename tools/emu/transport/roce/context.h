/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// What the RoCE port needs of the adapter. It outlasts an RNIC.
#pragma once

#include "net/network.h"
#include "transport/roce/packet.h"
#include "verbs/counters.h"

namespace c2::emu::roce {

// How many of a hundred arriving packets meet each fate (faults.md).
struct ImpairmentRates {
	u8 lose = 0;
	u8 reorder = 0;
	u8 duplicate = 0;
};

struct Context {
	EventLoop &loop;
	net::Network &network;
	Counters &counters;
	u32 seed; // of the choice of packets to impair
	ImpairmentRates impairment;
	// The fault corrupt-crc has fired, and waits for a packet to send.
	bool corrupt_next_packet = false;
};

} // namespace c2::emu::roce
