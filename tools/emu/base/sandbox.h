/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#pragma once

namespace c2::emu {

// Drops capabilities and restricts system calls, once set-up is done. The process keeps what its
// own network namespace needs, and can no longer open a file, start a program or reach another
// process.
void enter_sandbox();

} // namespace c2::emu
