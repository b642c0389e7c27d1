/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Follows the connects that Linux's connection manager makes through the GSI QP, so that one that
// fails has a finding. The messages are those of InfiniBand, volume 1, section 12.6.
#pragma once

#include <map>

#include "verbs/strays.h"

namespace c2::emu::roce {

class CmWatch : Pinned {
public:
	explicit CmWatch(Strays &strays) : strays_(strays), diagnostics_(strays.diagnostics()) {}
	~CmWatch();

	void sent(const Scatter &datagram, u32 length, const IpAddress &destination);
	void received(ByteView datagram);

private:
	struct Connect {
		Owner owner;
		Endpoint listener;
		Clock::time_point start;
		u64 wait; // the id of its record
	};

	std::optional<Connect> end(u32 communication_id);
	void make_room();

	Strays &strays_;
	Diagnostics &diagnostics_;
	std::map<u32, Connect> connects_; // by the local communication id
};

} // namespace c2::emu::roce
