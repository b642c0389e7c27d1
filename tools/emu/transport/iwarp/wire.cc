// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/iwarp/wire.h"

#include <isa-l/crc.h>

namespace c2::emu::iwarp {

Le<u32> frame_crc(ByteView frame)
{
	return ~crc32_iscsi(const_cast<u8 *>(frame.data()), int(frame.size()), ~0U);
}

} // namespace c2::emu::iwarp
