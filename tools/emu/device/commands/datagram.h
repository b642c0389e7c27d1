/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The commands on address handles and multicast groups.
#pragma once

#include "device/commands/command_table.h"
#include "device/transports.h"
#include "verbs/queue_set.h"

namespace c2::emu {

class DatagramCommands {
public:
	using Extended = Requests<extended::AhCreate, extended::AhQuery, extended::AhDestroy,
				  extended::Membership>;

	DatagramCommands(AddressHandleTable &address_handles, const QueueSet &queues,
			 Transports &transports)
		: address_handles_(address_handles), queues_(queues), transports_(transports)
	{
	}

	Result<extended::AhCreate::Reply> serve(const extended::AhCreate &request);
	Result<extended::AhQuery::Reply> serve(const extended::AhQuery &request);
	Result<> serve(const extended::AhDestroy &request);
	Result<> serve(const extended::Membership &request);

private:
	AddressHandleTable &address_handles_;
	const QueueSet &queues_;
	Transports &transports_;
};

} // namespace c2::emu
