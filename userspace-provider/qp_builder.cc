// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <cstring>

#include "qp.h"

namespace c2::provider {

static_assert(FlushOperands::global_visibility == IBV_FLUSH_GLOBAL &&
	      FlushOperands::persistence == IBV_FLUSH_PERSISTENT &&
	      FlushOperands::range == IBV_FLUSH_RANGE &&
	      FlushOperands::whole_region == IBV_FLUSH_MR);

c2_send_wr &Qp::open_request(u32 opcode, u32 key, u64 address)
{
	close_request();
	builder_.open = true;
	// The setter says whether the data is inline.
	return builder_.wr = {.wr_id = ex.wr_id,
			      .sges = builder_.sges.data(),
			      .opcode = opcode,
			      .flags = ex.wr_flags & ~C2_SEND_INLINE,
			      .address = address,
			      .key = key};
}

[[gnu::flatten]] void Qp::close_request()
{
	if (!std::exchange(builder_.open, false) || builder_.result != PostResult::ok ||
	    origin_.is_inherited())
		return;
	const PostResult result = context_.is_observed() ? post_observed(builder_.wr)
							 : queues_.send.post_extended(builder_.wr);
	if (result != PostResult::ok)
		refuse_request(result, builder_.wr);
}

// The batch fails for the first request that is refused.
void Qp::refuse_request(PostResult result, const c2_send_wr &wr)
{
	if (builder_.result != PostResult::ok || origin_.is_inherited())
		return;
	builder_.result = result;
	report("ibv_wr_complete", wr, int(result));
}

void Qp::set_sges(std::span<const ibv_sge> sges)
{
	if (sges.size() > builder_.sges.size()) {
		builder_.wr.sge_count = u32(smaller(sges.size(), INT32_MAX));
		refuse_request(PostResult::invalid, builder_.wr);
		return;
	}
	builder_.wr.sge_count = 0;
	for (const ibv_sge &sge : sges)
		builder_.sges[builder_.wr.sge_count++] = {sge.addr, sge.length, sge.lkey};
}

// The caller may reuse its buffers as soon as this returns.
void Qp::set_inline_data(std::span<const ibv_data_buf> buffers)
{
	u64 length = 0;
	for (const ibv_data_buf &buffer : buffers) {
		if (buffer.length && fits(length, buffer.length, builder_.inline_data.size()))
			std::memcpy(&builder_.inline_data[length], buffer.addr, buffer.length);
		length = smaller(length + smaller(buffer.length, UINT32_MAX), UINT32_MAX);
	}
	builder_.sges[0] = {reinterpret_cast<std::uintptr_t>(builder_.inline_data.data()),
			    u32(length)};
	builder_.wr.sge_count = 1;
	builder_.wr.flags |= C2_SEND_INLINE;
	if (length > builder_.inline_data.size())
		refuse_request(PostResult::invalid, builder_.wr);
}

void Qp::withdraw_batch()
{
	queues_.send.withdraw_batch();
	if (Checker *checker = context_.checker()) {
		const std::scoped_lock guard(checker->lock);
		checker->sends_withdrawn(checked_);
	}
}

// A batch is posted whole or not at all.
int Qp::end_batch(bool keep)
{
	if (origin_.is_inherited())
		return context_.notes.refuse_inherited(keep ? "ibv_wr_complete" : "ibv_wr_abort",
						       "a QP", qp.qp_num);
	close_request();
	const PostResult result = builder_.result;
	if (keep && result == PostResult::ok) {
		queues_.send.commit_batch();
		sq_poster_.submit(queues_.send);
	} else {
		withdraw_batch();
	}
	sq_poster_.lock.unlock();
	if (keep && context_.notes.traces())
		VerbCall(context_.notes, "ibv_wr_complete", qp.qp_num).trace(int(result));
	return errno_of(result);
}

void Qp::install_builder()
{
	ex.wr_start = [](ibv_qp_ex *verbs) {
		Qp &self = of(verbs);
		if (self.origin_.is_inherited())
			return;
		self.sq_poster_.lock.lock();
		self.queues_.send.begin_batch();
		self.builder_.result = PostResult::ok;
		if (Poster::is_closed(self.queues_.send))
			self.refuse_request(PostResult::invalid, {.wr_id = verbs->wr_id});
	};
	ex.wr_complete = [](ibv_qp_ex *verbs) { return of(verbs).end_batch(true); };
	ex.wr_abort = [](ibv_qp_ex *verbs) { of(verbs).end_batch(false); };

	ex.wr_send = [](ibv_qp_ex *verbs) { of(verbs).open_request(C2_WR_SEND); };
	ex.wr_send_imm = [](ibv_qp_ex *verbs, __be32 immediate) {
		of(verbs).open_request(C2_WR_SEND_WITH_IMM).immediate = immediate;
	};
	ex.wr_send_inv = [](ibv_qp_ex *verbs, u32 key) {
		of(verbs).open_request(C2_WR_SEND_WITH_INV, key);
	};
	ex.wr_rdma_write = [](ibv_qp_ex *verbs, u32 key, u64 address) {
		of(verbs).open_request(C2_WR_RDMA_WRITE, key, address);
	};
	ex.wr_rdma_write_imm = [](ibv_qp_ex *verbs, u32 key, u64 address, __be32 immediate) {
		of(verbs).open_request(C2_WR_RDMA_WRITE_WITH_IMM, key, address).immediate =
			immediate;
	};
	ex.wr_rdma_read = [](ibv_qp_ex *verbs, u32 key, u64 address) {
		of(verbs).open_request(C2_WR_RDMA_READ, key, address);
	};
	ex.wr_atomic_cmp_swp = [](ibv_qp_ex *verbs, u32 key, u64 address, u64 compare, u64 swap) {
		of(verbs).open_request(C2_WR_ATOMIC_CMP_AND_SWP, key, address).atomic = {compare,
											 swap};
	};
	ex.wr_atomic_fetch_add = [](ibv_qp_ex *verbs, u32 key, u64 address, u64 add) {
		of(verbs).open_request(C2_WR_ATOMIC_FETCH_AND_ADD, key, address).atomic = {add, 0};
	};
	ex.wr_atomic_write = [](ibv_qp_ex *verbs, u32 key, u64 address, const void *value) {
		c2_send_wr &wr = of(verbs).open_request(C2_WR_ATOMIC_WRITE, key, address);
		std::memcpy(wr.atomic_write, value, sizeof wr.atomic_write);
	};
#ifndef C2_WITHOUT_WR_FLUSH
	ex.wr_flush = [](ibv_qp_ex *verbs, u32 key, u64 address, size_t length, u8 placement,
			 u8 selectivity) {
		of(verbs).open_request(C2_WR_FLUSH, key, address).flush = {length, placement,
									   selectivity};
	};
#endif
	ex.wr_local_inv = [](ibv_qp_ex *verbs, u32 key) {
		of(verbs).open_request(C2_WR_LOCAL_INV, key);
	};
	ex.wr_bind_mw = [](ibv_qp_ex *verbs, ibv_mw *window, u32 key,
			   const ibv_mw_bind_info *info) {
		describe_bind(of(verbs).open_request(C2_WR_BIND_MW), *window, key, *info);
	};

	ex.wr_set_ud_addr = [](ibv_qp_ex *verbs, ibv_ah *ah, u32 remote_qp, u32 qkey) {
		c2_send_wr &wr = of(verbs).builder_.wr;
		wr.key = qkey;
		wr.datagram = {AddressHandle::of(ah).number, remote_qp};
	};
	ex.wr_set_xrc_srqn = [](ibv_qp_ex *verbs, u32 srq) {
		of(verbs).builder_.wr.remote_srq = srq;
	};
	ex.wr_set_sge = [](ibv_qp_ex *verbs, u32 key, u64 address, u32 length) {
		of(verbs).set_sges(std::array{ibv_sge{address, length, key}});
	};
	ex.wr_set_sge_list = [](ibv_qp_ex *verbs, size_t count, const ibv_sge *sges) {
		of(verbs).set_sges({sges, count});
	};
	ex.wr_set_inline_data = [](ibv_qp_ex *verbs, void *data, size_t length) {
		of(verbs).set_inline_data(std::array{ibv_data_buf{data, length}});
	};
	ex.wr_set_inline_data_list = [](ibv_qp_ex *verbs, size_t count,
					const ibv_data_buf *buffers) {
		of(verbs).set_inline_data({buffers, count});
	};
}

} // namespace c2::provider
