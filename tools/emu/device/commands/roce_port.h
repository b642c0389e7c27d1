/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The commands that give a RoCE port its addresses, and the host's table of address handles.
#pragma once

#include "device/commands/command_table.h"
#include "device/transports.h"

namespace c2::emu {

class RocePortCommands {
public:
	using Roce = Requests<roce::SetGid, roce::SetAhTable>;

	RocePortCommands(Transports &transports, const AdapterRam &ram)
		: transports_(transports), ram_(ram)
	{
	}

	Result<> serve(const roce::SetGid &request);
	Result<> serve(const roce::SetAhTable &request);

private:
	Transports &transports_;
	const AdapterRam &ram_;
};

} // namespace c2::emu
