/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The control socket's command "fault" (faults.md, Without the lab).
#pragma once

#include "control/request.h"
#include "device/adapter.h"

namespace c2::emu::control {

Json inject(Adapter &adapter, const Json &request);

} // namespace c2::emu::control
