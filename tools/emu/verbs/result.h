/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#pragma once

#include <expected>

#include <c2/header.h>

namespace c2::emu {

// A value, or the status that the host is given instead.
template <typename T = void>
using Result = std::expected<T, Status>;

inline std::unexpected<Status> refuse(Status status)
{
	return std::unexpected(status);
}

} // namespace c2::emu
