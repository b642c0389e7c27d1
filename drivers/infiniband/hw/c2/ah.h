/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#pragma once

#include <c2/extension.h>

#include "core.h"

namespace c2::driver {

Path wire_path(const c2_path &path);

} // namespace c2::driver
