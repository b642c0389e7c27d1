/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Work requests and completions.
#pragma once

#include <c2/extension.h>
#include <c2/findings.h>

namespace c2 {

enum class WorkId : u8 {
	send = 1,
	send_invalidate = 2,
	send_solicited = 3,
	send_solicited_invalidate = 4,
	write = 5,
	read = 6,
	receive = 11,
	// In extended work requests only.
	read_invalidate = 7,
	bind = 8,
	fast_register = 9,
	invalidate = 10,
	send_immediate = 0xc0,
	write_immediate = 0xc1,
	compare_swap = 0xc2,
	fetch_add = 0xc3,
	// On a RoCE port only.
	flush = 0xc4,
	atomic_write = 0xc5, // its 8 bytes are inline data
};

namespace work_flag {
inline constexpr u8 signalled = 0x01;
inline constexpr u8 read_fence = 0x02;
// In extended work requests only.
inline constexpr u8 inline_data = 0x08;
inline constexpr u8 solicited = 0x10;
// The header's context is the program's wr_id, which findings may then name.
inline constexpr u8 has_wr_id = 0x20;
} // namespace work_flag

struct Sge {
	Be<u32> stag;
	Be<u32> length;
	Be<u64> address;
};

// SGEs follow a send and a write. A receive is a header, then SGEs.
struct ClassicSend {
	Header header;
	Be<u32> length;
	Be<u32> invalidate_stag;
};

struct ClassicWrite {
	Header header;
	Be<u64> remote_address;
	Be<u32> remote_stag;
	Be<u32> length;
};

struct ClassicRead {
	Header header;
	Be<u64> local_address;
	Be<u64> remote_address;
	Be<u32> local_stag;
	Be<u32> remote_stag;
	Be<u32> length;
};

// The one form of every request on an extended QP's send queue. SGEs, inline data or one of the
// operand structs below follow.
struct ExtendedWork {
	Header header;
	Be<u64> address; // remote; or where a window or fast region begins
	Be<u32> stag;	 // remote; or the one to invalidate, bind or register; or the Q_Key
	Be<u32> length;
	Opaque<u32> immediate;
	Be<u32> remote_qp; // of a datagram; or on an XRC QP, the remote SRQ
	Handle ah;
	Be<u32> reserved;
};

struct AtomicOperands {
	Sge result;
	Be<u64> compare_or_add;
	Be<u64> swap;
};

struct BindOperands {
	Be<u64> length;
	Be<u32> window; // its STag until now
	Be<u32> region;
	Be<u32> flags;
	StagKind kind;
};

struct FastRegisterOperands {
	Be<u64> length;
	extended::PageArray pages;
	Be<u32> page_size;
	Be<u32> flags;
};

// The request's address and length give the range. Both fields have the numbers of the wire's FETH.
struct FlushOperands {
	static constexpr u8 global_visibility = 1;
	static constexpr u8 persistence = 2;
	static constexpr u8 range = 0;
	static constexpr u8 whole_region = 1;
	u8 placement; // either bit, or both
	u8 selectivity;
	Bytes<6> reserved;
};

constexpr u32 extended_send_slot_size(u32 sges, u32 inline_bytes)
{
	const u32 payload = larger(larger(sges * u32{sizeof(Sge)}, inline_bytes), 80);
	return round_up(u32{sizeof(ExtendedWork)} + payload, 64);
}

constexpr u32 extended_inline_capacity(u32 slot_size)
{
	return smaller(slot_size - u32{sizeof(ExtendedWork)}, max_inline_data);
}

constexpr u32 receive_slot_size(u32 sges)
{
	return sizeof(Header) + larger(sges, 1) * sizeof(Sge);
}

namespace completion_flag {
inline constexpr u32 immediate = 0x01;
inline constexpr u32 invalidated = 0x02;
inline constexpr u32 route_header = 0x04; // the data starts with a 40-byte GRH
inline constexpr u32 written = 0x08;	  // the data came by RDMA Write
// Of a datagram on a RoCE port.
inline constexpr u32 ipv4 = 0x10; // the GRH's last 20 bytes are an IPv4 header
inline constexpr u32 vlan = 0x20; // the frame was tagged
// Of an XRC SRQ, whose number is then the QP context. The source QP is the target that took it.
inline constexpr u32 xrc = 0x40;
} // namespace completion_flag

struct Completion {
	Header header;
	Opaque<u64> qp_context; // 0 in an entry that the host has struck out
	Be<QpState> qp_state;
	Handle qp;
	Be<u32> length;
	Be<u32> stag;
	// The rest belongs to the extension.
	Be<u32> flags;
	Opaque<u32> immediate;
	Be<u64> timestamp;
	Be<u32> source_qp;
	Be<u16> vlan; // the tag's id and priority, with completion_flag::vlan
	u8 priority;
	FindingKind cause; // of a failure, or of the failure that has flushed the request
};
static_assert(sizeof(Completion) == 64);

} // namespace c2
