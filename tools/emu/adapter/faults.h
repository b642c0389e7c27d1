/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Faults on demand.
#pragma once

#include <array>
#include <string_view>

#include "base/bytes.h"
#include "base/event_loop.h"

namespace c2::emu {

struct Injection {
	enum class Kind : u8 {
		link_down,
		link_up,
		reset_connections,
		qp_error,
		cq_overrun,
		corrupt_crc,
		delay,
		fail_command,
		hang,
		lose_interrupt,
		bad_reply,
		fatal,
		unplug,
		plug,
	};
	static constexpr std::array<std::string_view, 14> names = {
		"link-down",	  "link-up",	  "reset-connections",
		"qp-error",	  "cq-overrun",	  "corrupt-crc",
		"delay",	  "fail-command", "hang",
		"lose-interrupt", "bad-reply",	  "fatal",
		"unplug",	  "plug",
	};

	Kind kind;
	Duration delay{};
};

class Faults : Pinned {
public:
	Faults(EventLoop &loop, std::function<void(const Injection &)> fire)
		: fire_(std::move(fire)), task_(loop, [this] { fire_due(); })
	{
	}

	// Fires once `after` more operations have begun.
	void schedule(const Injection &fault, u64 after)
	{
		if (after)
			scheduled_.emplace(operations_ + after, fault);
		else
			fire_(fault);
	}

	// Then no work request may begin until the next turn, so that a fault strikes at its count.
	bool due() const { return !scheduled_.empty() && scheduled_.begin()->first <= operations_; }

	// A verbs request or a work request begins.
	void count_operation()
	{
		++operations_;
		if (due())
			task_.schedule();
	}

	// Whether `fail_next_request` strikes this verbs request, which uses it up.
	bool fails_request(ByteView message);

	u64 operations() const { return operations_; }
	std::size_t scheduled() const { return scheduled_.size(); }

	// These have fired, and wait for their occasion.
	bool overrun_next_completion = false;
	bool fail_next_request = false;

private:
	void fire_due()
	{
		while (due())
			fire_(scheduled_.extract(scheduled_.begin()).mapped());
	}

	std::function<void(const Injection &)> fire_;
	Task task_;
	u64 operations_ = 0;
	std::multimap<u64, Injection> scheduled_;
};

} // namespace c2::emu
