/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#pragma once

#include <format>
#include <string_view>

namespace c2::emu {

// Writes a line to standard error. The rate is limited, since guests and peers can provoke
// messages, and a line is dropped if standard error has no room for it.
void log_line(std::string_view line);

template <typename... Args>
void log(std::format_string<Args...> format, Args &&...args)
{
	log_line(std::format(format, std::forward<Args>(args)...));
}

} // namespace c2::emu
