/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// What an adapter holds at one moment.
#pragma once

#include <map>
#include <string>
#include <vector>

#include <c2/address.h>

namespace c2::emu {

struct Inventory {
	struct Connection {
		u32 qp; // 0 on a classic adapter, which is not told the number
		Endpoint local;
		Endpoint remote;
	};

	std::map<std::string, std::size_t> objects;
	std::vector<Connection> connections;
};

} // namespace c2::emu
