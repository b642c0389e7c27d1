/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The statistics that the host and the control socket can read (verbs.md, Counters).
#pragma once

#include <span>

#include <c2/extension.h>

namespace c2::emu {

class Counters {
public:
	u64 &operator[](Counter counter) { return values_[std::size_t(counter)]; }
	std::span<const u64> values() const { return values_; }

private:
	std::array<u64, std::size_t(Counter::count)> values_{};
};

} // namespace c2::emu
