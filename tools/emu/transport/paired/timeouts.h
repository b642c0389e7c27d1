/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The paired transport's time limits, which tests shorten.
#pragma once

#include "base/event_loop.h"

namespace c2::emu::paired {

struct Timeouts {
	// The least that a paired QP waits for its peer. The usual QP attributes give half a
	// second, which does not cover ARP, TCP and a slow guest.
	Duration min_retry_time = std::chrono::seconds(2);
};

} // namespace c2::emu::paired
