/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Reads a work queue's slot into the adapter's own memory, and checks its form.
#pragma once

#include <c2/work.h>

#include "iwarp/user.h"

namespace c2::emu {

struct WorkRequest {
	Header header;
	Status status; // not ok if it is malformed
	// A local operation uses only its stag and address.
	iwarp::Request request;
	u32 remote_qp;
	u32 ah;
	BindOperands bind;
	FastRegisterOperands fast;

	WorkId id() const { return WorkId(header.id); }
	bool is_local() const
	{
		return id() == WorkId::bind || id() == WorkId::fast_register ||
		       id() == WorkId::invalidate;
	}
	bool is_beyond_iwarp() const { return id() >= WorkId::send_immediate; }
};

void decode_classic(ByteView slot, WorkRequest &work);
void decode_wide(ByteView slot, WorkRequest &work);
// Returns the context. A malformed receive gets an empty buffer.
u64 decode_receive(ByteView slot, iwarp::Buffer &buffer);

} // namespace c2::emu
