/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The findings that an adapter keeps. Their number is bounded, and repeats are counted.
#pragma once

#include <map>

#include "verbs/diagnostics/trace.h"

namespace c2::emu {

class FindingList : Pinned {
public:
	static constexpr std::size_t capacity = 1024;
	// More of a process's findings that differ only in their QP and numbers count as repeats.
	static constexpr std::size_t max_alike = 16;
	// A shorter wait is part of ordinary traffic.
	static constexpr Duration long_wait = std::chrono::seconds(1);

	// A suspicion is something that a target has seen and that may be harmless, such as a
	// packet for a QP that is not ready yet. The lab shows it only beside the peer's failure.
	struct Record : Finding {
		Clock::time_point time;
		u64 count = 1;
		bool is_suspicion = false;
		std::optional<Clock::time_point> due; // when a suspicion becomes a finding
		std::string shape;		      // the text without its numbers
	};

	FindingList(EventLoop &loop, Trace &trace);

	// These return the record's id, which is never 0. Ids rise with time.
	u64 add(Finding finding) { return record(std::move(finding), false); }
	u64 suspect(Finding finding) { return record(std::move(finding), true); }
	// The same, but the suspicion becomes a finding unless it is withdrawn within `long_wait`.
	u64 suspect_wait(Finding finding);
	// The wait is over, and has done no harm. The record may have been dropped or cleared.
	void withdraw(u64 id);
	// The QP has ended in mid-wait. A suspicion stays one.
	void abandon(u64 id);
	void erase_if(const std::function<bool(const Finding &)> &is_harmless);

	const std::map<u64, Record> &records() const { return records_; }
	// How many findings have had to make room for later ones.
	u64 dropped() const { return dropped_; }
	void clear();

private:
	u64 record(Finding finding, bool is_suspicion);
	std::optional<u64> find_original(const Record &repeat) const;
	void make_room();
	void confirm_waits();
	void announce(const Record &record);

	Trace &trace_;
	std::map<u64, Record> records_;
	u64 last_id_ = 0;
	u64 dropped_ = 0;
	Timer timer_;
};

} // namespace c2::emu
