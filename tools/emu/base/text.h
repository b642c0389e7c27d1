/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Values as messages show them.
#pragma once

#include <string>

#include <c2/address.h>

#include "base/bytes.h"

namespace c2::emu {

std::string text_of(const IpAddress &address);
std::string text_of(const Endpoint &endpoint);
// Such as "1 byte" and "16,384 bytes".
std::string bytes_text(u64 count);
// For text that a guest supplies. Every byte that is not printable ASCII becomes \xNN.
std::string printable(ByteView text);

} // namespace c2::emu
