/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// When each injected fault was in force. By that the lab tells which findings a fault has caused.
#pragma once

#include <deque>

#include "device/faults.h"

namespace c2::emu {

class FaultLog {
public:
	static constexpr std::size_t capacity = 1024;

	struct Entry {
		Injection::Kind kind;
		Clock::time_point start;
		std::optional<Clock::time_point> end;
		std::optional<MacAddress> peer; // of a partition
		// It was over when the findings were last cleared.
		bool is_past = false;
	};

	void fired(const Injection &fault);
	// The fault fail-command has met its command.
	void command_failed();
	// The host has opened the adapter, which ends the faults that had stopped it.
	void opened();
	void findings_cleared();

	const std::deque<Entry> &entries() const { return entries_; }

private:
	void begin(Injection::Kind kind, std::optional<Duration> length,
		   std::optional<MacAddress> peer = {});
	void end(std::initializer_list<Injection::Kind> kinds, std::optional<MacAddress> peer = {});

	std::deque<Entry> entries_;
};

} // namespace c2::emu
