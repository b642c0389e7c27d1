// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "device/departures.h"

#include <utility>

#include "base/log.h"

namespace c2::emu {
namespace {

const char *description_of(Departure departure)
{
	switch (departure) {
	case Departure::reads_interrupt_disable:
		return "it reads register 0x20, which is only known to take writes";
	case Departure::masks_network:
		return "it sets bits in the network mask, where a close is known to write 0";
	case Departure::quiesces_unfilled_ring:
		return "it quiesces the receiver at open before it has filled the receive ring";
	case Departure::offers_small_buffer:
		return "it offers a receive buffer of less than 1544 bytes";
	case Departure::rewrites_sent_descriptor:
		return "it marks a finished transmit descriptor unused while the port is open";
	}
	std::unreachable();
}

} // namespace

void Departures::note(Departure departure)
{
	if (enabled_ && seen_.insert(departure).second)
		log("the driver departs from the known pattern: {}", description_of(departure));
}

} // namespace c2::emu
