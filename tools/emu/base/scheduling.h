/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#pragma once

namespace c2::emu {

// Guests that poll keep every core busy, so the adapter's latency is the wait for one. This asks
// the scheduler for short turns, soon. With `raise_priority` it also asks for a larger share, where
// that is permitted. It is a share, not real time, so a busy guest cannot starve the host through
// it.
void run_promptly(bool raise_priority);

} // namespace c2::emu
