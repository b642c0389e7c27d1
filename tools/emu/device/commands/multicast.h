/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The command by which datagram QPs join and leave groups.
#pragma once

#include "device/commands/command_table.h"
#include "verbs/multicast_groups.h"
#include "verbs/queue_set.h"

namespace c2::emu {

class MulticastCommands {
public:
	using Extended = Requests<extended::Membership>;

	MulticastCommands(MulticastGroups &groups, const QueueSet &queues)
		: groups_(groups), queues_(queues)
	{
	}

	Result<> serve(const extended::Membership &request);

private:
	MulticastGroups &groups_;
	const QueueSet &queues_;
};

} // namespace c2::emu
