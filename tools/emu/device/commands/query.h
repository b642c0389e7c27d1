/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The commands that ask about the adapter as a whole.
#pragma once

#include "device/commands/command_table.h"
#include "device/user_limits.h"
#include "net/network.h"

namespace c2::emu {

class QueryCommands {
public:
	using Classic = Requests<request::RnicQuery>;
	using Extended = Requests<extended::Query, extended::ReadCounters>;

	QueryCommands(const AdapterRam &ram, const net::Network &network, const Counters &counters,
		      const UserLimits &limits, u64 rnic_context)
		: ram_(ram), network_(network), counters_(counters), limits_(limits),
		  rnic_context_(rnic_context)
	{
	}

	// Only the extension has windows, SRQs and objects to spare for the kernel.
	void advertise_extended_objects() { extended_ = true; }

	Result<request::RnicQuery::Reply> serve(const request::RnicQuery &request) const;
	Result<extended::Query::Reply> serve(const extended::Query &request) const;
	Result<extended::ReadCounters::Reply> serve(const extended::ReadCounters &request) const;

private:
	const AdapterRam &ram_;
	const net::Network &network_;
	const Counters &counters_;
	const UserLimits &limits_;
	u64 rnic_context_;
	bool extended_ = false;
};

} // namespace c2::emu
