// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Addresses as the system wants them.
#pragma once

#include <c2link/base.h>

#include <sys/socket.h>

namespace c2link::detail {

bool is_ipv4(const Address &address);
bool is_wildcard(const Address &address);
Address from_system(const sockaddr *address);

class SystemAddress {
public:
	explicit SystemAddress(const Address &address);
	sockaddr *get() { return reinterpret_cast<sockaddr *>(&storage_); }

private:
	sockaddr_storage storage_{};
};

} // namespace c2link::detail
