/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The two layouts of a QP's queues.
#pragma once

#include "verbs/queue_format.h"

namespace c2::emu {

extern const QueueFormat classic_queue_format;	// adapter.md, section 7
extern const QueueFormat extended_queue_format; // extension.md, Queues
extern const QueueFormat roce_queue_format;

inline constexpr u32 adapter_clock_khz = 1'000'000;
// The clock of completion timestamps.
u64 adapter_clock();

} // namespace c2::emu
