/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Faults on demand (faults.md).
#pragma once

#include <array>
#include <string_view>

#include "base/bytes.h"
#include "verbs/fault_trigger.h"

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
		// Only on a RoCE port.
		loss,
		reorder,
		duplicate,
	};
	static constexpr std::array<std::string_view, 17> names = {
		"link-down",	  "link-up",	  "reset-connections",
		"qp-error",	  "cq-overrun",	  "corrupt-crc",
		"delay",	  "fail-command", "hang",
		"lose-interrupt", "bad-reply",	  "fatal",
		"unplug",	  "plug",	  "loss",
		"reorder",	  "duplicate",
	};

	bool impairs_packets() const { return kind >= Kind::loss; }

	Kind kind;
	Duration delay{};
	u8 percent = 0; // of the packets to impair
};

class Faults : Pinned {
public:
	Faults(EventLoop &loop, std::function<void(const Injection &)> fire)
		: fire_(std::move(fire)), trigger_(loop, [this] { fire_due(); })
	{
	}

	// Fires once `after` more operations have begun.
	void schedule(const Injection &fault, u64 after);
	FaultTrigger &trigger() { return trigger_; }

	// Whether `fail_next_request` strikes this verbs request, which uses it up.
	bool fails_request(ByteView message);

	u64 operations() const { return trigger_.operations(); }
	std::size_t scheduled() const { return scheduled_.size(); }

	// The fault fail-command has fired, and waits for a request that it may fail.
	bool fail_next_request = false;

private:
	void fire_due();
	void set_trigger();

	std::function<void(const Injection &)> fire_;
	FaultTrigger trigger_;
	std::multimap<u64, Injection> scheduled_;
};

} // namespace c2::emu
