/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The commands on address handles, of an iWARP port.
#pragma once

#include "device/commands/command_table.h"
#include "verbs/address_handles.h"

namespace c2::emu {

class AddressHandleCommands {
public:
	using Extended = Requests<extended::AhCreate, extended::AhQuery, extended::AhDestroy>;

	explicit AddressHandleCommands(AddressHandleTable &address_handles)
		: address_handles_(address_handles)
	{
	}

	Result<extended::AhCreate::Reply> serve(const extended::AhCreate &request);
	Result<extended::AhQuery::Reply> serve(const extended::AhQuery &request);
	Result<> serve(const extended::AhDestroy &request);

private:
	AddressHandleTable &address_handles_;
};

} // namespace c2::emu
