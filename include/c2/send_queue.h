/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Turns a verbs work request into the slot that the adapter reads.
#pragma once

#include <c2/work_queue.h>

namespace c2 {

constexpr u32 memory_flags_for(u32 access)
{
	u32 flags = memory_flag::remote | memory_flag::local_read;
	if (!(access & C2_ACCESS_ZERO_BASED))
		flags |= memory_flag::virtual_address;
	if (access & C2_ACCESS_LOCAL_WRITE)
		flags |= memory_flag::local_write;
	if (access & C2_ACCESS_REMOTE_WRITE)
		flags |= memory_flag::remote_write;
	if (access & C2_ACCESS_REMOTE_READ)
		flags |= memory_flag::remote_read;
	if (access & C2_ACCESS_REMOTE_ATOMIC)
		flags |= memory_flag::remote_atomic;
	if (access & C2_ACCESS_MW_BIND)
		flags |= memory_flag::bind;
	return flags;
}

class SendQueue : public WorkQueue {
public:
	static constexpr u64 max_message = 0xffffffff;

	SendQueue() = default;
	SendQueue(const WorkQueueMemory &memory, QpType type, bool signal_all)
		: WorkQueue(memory), type_(type), forced_flags_(signal_all ? C2_SEND_SIGNALED : 0)
	{
	}

	u32 max_inline() const { return wide_inline_capacity(ring_.slot_size()); }

	PostResult post_classic(const c2_send_wr &wr)
	{
		return post<&SendQueue::encode_classic>(wr);
	}
	PostResult post_wide(const c2_send_wr &wr) { return post<&SendQueue::encode_wide>(wr); }

private:
	template <PostResult (SendQueue::*encode)(const c2_send_wr &, Header &) const>
	PostResult post(const c2_send_wr &wr)
	{
		if (wr.sge_count > max_sges_)
			return PostResult::invalid;
		if (full())
			return PostResult::full;

		const bool signalled = (wr.flags | forced_flags_) & C2_SEND_SIGNALED;
		Header header = {.status = Status::pending, .context = producer_};
		if (signalled)
			header.flags |= work_flag::signalled;
		if (wr.flags & C2_SEND_FENCE)
			header.flags |= work_flag::read_fence;
		if (const PostResult result = (this->*encode)(wr, header); result != PostResult::ok)
			return result;
		slot<Header>() = header;
		commit(wr.wr_id, signalled);
		return PostResult::ok;
	}

	template <typename T>
	T &slot() const
	{
		return *reinterpret_cast<T *>(ring_.slot(producer_));
	}

	template <typename T, typename Work>
	static T *after(Work &work)
	{
		return reinterpret_cast<T *>(&work + 1);
	}

	template <typename Work>
	static PostResult gather(const c2_send_wr &wr, Header &header, Work &work)
	{
		u64 length = 0;
		header.sge_count = encode_sges({wr.sges, wr.sge_count}, after<Sge>(work), length);
		work.length = u32(length);
		return length <= max_message ? PostResult::ok : PostResult::invalid;
	}

	PostResult encode_classic(const c2_send_wr &wr, Header &header) const
	{
		if (wr.flags & C2_SEND_INLINE && wr.opcode != C2_WR_RDMA_READ)
			for (const c2_sge &sge : std::span(wr.sges, wr.sge_count))
				if (sge.length)
					return PostResult::invalid;

		switch (wr.opcode) {
		case C2_WR_SEND:
		case C2_WR_SEND_WITH_INV: {
			const bool invalidates = wr.opcode == C2_WR_SEND_WITH_INV;
			header.id = u8(WorkId::send) + invalidates +
				    (wr.flags & C2_SEND_SOLICITED ? 2 : 0);
			slot<ClassicSend>().invalidate_stag = invalidates ? wr.key : 0;
			return gather(wr, header, slot<ClassicSend>());
		}
		case C2_WR_RDMA_WRITE:
			header.id = u8(WorkId::write);
			slot<ClassicWrite>().remote_address = wr.address;
			slot<ClassicWrite>().remote_stag = wr.key;
			return gather(wr, header, slot<ClassicWrite>());
		case C2_WR_RDMA_READ: {
			if (wr.sge_count > 1)
				return PostResult::invalid;
			// The card is known to fence only sends and writes.
			if (wr.flags & C2_SEND_FENCE)
				return PostResult::unsupported;
			const c2_sge sink = wr.sge_count ? wr.sges[0] : c2_sge{};
			header.id = u8(WorkId::read);
			slot<ClassicRead>() = {{},	  sink.addr, wr.address,
					       sink.lkey, wr.key,    sink.length};
			return PostResult::ok;
		}
		default:
			return PostResult::unsupported;
		}
	}

	PostResult encode_wide(const c2_send_wr &wr, Header &header) const
	{
		auto &work = slot<WideWork>();
		work.address = wr.address;
		work.stag = wr.key;
		work.immediate = wr.immediate;
		if (wr.flags & C2_SEND_SOLICITED)
			header.flags |= work_flag::solicited;
		if (type_ == QpType::datagram) {
			if (wr.opcode != C2_WR_SEND && wr.opcode != C2_WR_SEND_WITH_IMM)
				return PostResult::invalid;
			work.ah = wr.datagram.ah;
			work.remote_qp = wr.datagram.qp;
		}

		switch (wr.opcode) {
		case C2_WR_SEND:
			return encode_data(WorkId::send, wr, header, work);
		case C2_WR_SEND_WITH_INV:
			return encode_data(WorkId::send_invalidate, wr, header, work);
		case C2_WR_RDMA_WRITE:
			return encode_data(WorkId::write, wr, header, work);
		case C2_WR_RDMA_READ:
			header.id = u8(WorkId::read);
			return gather(wr, header, work);
		case C2_WR_RDMA_READ_WITH_INV:
			header.id = u8(WorkId::read_invalidate);
			return wr.sge_count == 1 ? gather(wr, header, work) : PostResult::invalid;
		case C2_WR_LOCAL_INV:
		case C2_WR_BIND_MW:
		case C2_WR_REG_MR:
			return encode_local(wr, header, work);
		default:
			return encode_beyond_iwarp(wr, header, work);
		}
	}

	PostResult encode_data(WorkId id, const c2_send_wr &wr, Header &header,
			       WideWork &work) const
	{
		header.id = u8(id);
		if (!(wr.flags & C2_SEND_INLINE))
			return gather(wr, header, work);

		u32 length = 0;
		for (const c2_sge &sge : std::span(wr.sges, wr.sge_count)) {
			if (sge.length > max_inline() - length)
				return PostResult::invalid;
			if (sge.length)
				__builtin_memcpy(after<u8>(work) + length,
						 reinterpret_cast<const void *>(sge.addr),
						 sge.length);
			length += sge.length;
		}
		header.flags |= work_flag::inline_data;
		work.length = length;
		return PostResult::ok;
	}

	static PostResult encode_local(const c2_send_wr &wr, Header &header, WideWork &work)
	{
		work.length = 0;
		if (wr.opcode == C2_WR_BIND_MW) {
			header.id = u8(WorkId::bind);
			*after<BindOperands>(work) = {
				wr.bind.length, wr.bind.window, wr.bind.region,
				memory_flags_for(wr.bind.access), StagKind(wr.bind.type)};
		} else if (wr.opcode == C2_WR_REG_MR) {
			header.id = u8(WorkId::fast_register);
			*after<FastRegisterOperands>(work) = {wr.fast.length,
							      {wr.fast.pages, wr.fast.page_count},
							      wr.fast.page_size,
							      memory_flags_for(wr.fast.access)};
		} else {
			header.id = u8(WorkId::invalidate);
		}
		return PostResult::ok;
	}

	PostResult encode_beyond_iwarp(const c2_send_wr &wr, Header &header, WideWork &work) const
	{
		if (block_->gate.observe() & gate::plain_peer)
			return PostResult::unsupported;

		switch (wr.opcode) {
		case C2_WR_SEND_WITH_IMM:
			return encode_data(WorkId::send_immediate, wr, header, work);
		case C2_WR_RDMA_WRITE_WITH_IMM:
			return encode_data(WorkId::write_immediate, wr, header, work);
		case C2_WR_ATOMIC_CMP_AND_SWP:
		case C2_WR_ATOMIC_FETCH_AND_ADD:
			if (wr.sge_count != 1 || wr.sges[0].length < sizeof(u64))
				return PostResult::invalid;
			header.id = u8(wr.opcode == C2_WR_ATOMIC_CMP_AND_SWP ? WorkId::compare_swap
									     : WorkId::fetch_add);
			header.sge_count = 1;
			work.length = sizeof(u64);
			*after<AtomicOperands>(work) = {
				{wr.sges[0].lkey, wr.sges[0].length, wr.sges[0].addr},
				wr.atomic.compare_add,
				wr.atomic.swap};
			return PostResult::ok;
		default:
			return PostResult::unsupported;
		}
	}

	QpType type_ = QpType::connected;
	u32 forced_flags_ = 0;
};

} // namespace c2
