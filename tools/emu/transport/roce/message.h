/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// A work request as the packets that carry it.
#pragma once

#include "transport/roce/packet.h"
#include "verbs/work_request.h"

namespace c2::emu::roce {

struct Message {
	// The request must be one that sends something. Its packets are numbered from `sequence`.
	void assign(const WorkRequest &request, u64 request_tag, Sequence sequence, u32 mtu);

	// A Read's packets are those of its response.
	Sequence end() const { return start + packet_count(buffer.length, path_mtu); }
	// The part of the buffer that a packet carries.
	u32 offset_at(Sequence sequence) const { return u32(sequence - start) * path_mtu; }
	u32 size_at(Sequence sequence) const
	{
		return smaller(buffer.length - offset_at(sequence), path_mtu);
	}
	// Whether the buffer is what the request sends, and not where its response goes.
	bool has_payload() const { return operation->local_access == Access::local_read; }
	// The caller fills in the service and the destination, and a Read's range.
	Packet headers_at(Sequence sequence) const;

	u64 tag;
	const Operation *operation;
	Sequence start;
	u32 path_mtu;
	Packet headers; // those of all its packets together
	Buffer buffer;
};

} // namespace c2::emu::roce
