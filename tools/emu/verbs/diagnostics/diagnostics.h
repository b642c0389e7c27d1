/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// All that an adapter keeps to help a programmer. It outlasts resets.
#pragma once

#include <unordered_map>

#include "verbs/diagnostics/finding_list.h"
#include "verbs/diagnostics/shuffle.h"

namespace c2::emu {

struct Diagnostics : Pinned {
	explicit Diagnostics(EventLoop &loop) : findings(loop, trace) {}

	bool check = false; // whether hazards are findings
	Trace trace;
	FindingList findings;
	Shuffle shuffle;
	// By doorbell page, as their notes have named them.
	std::unordered_map<u32, Process> processes;

	Process process_of(u32 doorbell_page) const
	{
		const auto entry = processes.find(doorbell_page);
		return entry == processes.end() ? Process{0, "a program"} : entry->second;
	}
};

} // namespace c2::emu
