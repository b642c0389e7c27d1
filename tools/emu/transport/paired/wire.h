/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// What the paired transport adds to iWARP's handshake (extension.md, On the wire).
#pragma once

#include <c2/types.h>

namespace c2::emu::paired {

inline constexpr u8 mpa_revision = 1;

// The private data of the MPA request. With --check, the QP's PairingAttributes may follow.
struct PairingRequest {
	static constexpr u32 expected_magic = 0x63327031; // "c2p1"

	Be<u32> magic = expected_magic;
	Be<u32> destination_qp;
	Be<u32> source_qp;
	u8 rnr_retry;
	Bytes<3> reserved;
};

} // namespace c2::emu::paired
