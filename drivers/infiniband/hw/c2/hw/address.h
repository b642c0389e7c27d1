/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Converts addresses between the bytes of core.h and the type of the layouts.
#pragma once

#include <c2/address.h>

namespace c2::driver {

inline IpAddress address_from(const u8 *bytes)
{
	IpAddress address;
	__builtin_memcpy(&address, bytes, sizeof address);
	return address;
}

inline void copy_address(u8 *bytes, const IpAddress &address)
{
	__builtin_memcpy(bytes, &address, sizeof address);
}

} // namespace c2::driver
