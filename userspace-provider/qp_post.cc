// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "qp.h"

namespace c2::provider {

static_assert(int{C2_WR_RDMA_WRITE} == IBV_WR_RDMA_WRITE && int{C2_WR_SEND} == IBV_WR_SEND &&
	      int{C2_WR_RDMA_READ} == IBV_WR_RDMA_READ && int{C2_WR_BIND_MW} == IBV_WR_BIND_MW &&
	      int{C2_WR_SEND_WITH_INV} == IBV_WR_SEND_WITH_INV &&
	      int{C2_SEND_FENCE} == IBV_SEND_FENCE && int{C2_SEND_SIGNALED} == IBV_SEND_SIGNALED &&
	      int{C2_SEND_SOLICITED} == IBV_SEND_SOLICITED &&
	      int{C2_SEND_INLINE} == IBV_SEND_INLINE &&
	      int{C2_ACCESS_ZERO_BASED} == IBV_ACCESS_ZERO_BASED);

void Qp::describe_bind(c2_send_wr &wr, const ibv_mw &window, u32 key, const ibv_mw_bind_info &info)
{
	wr.opcode = C2_WR_BIND_MW;
	wr.sge_count = 0;
	wr.key = key;
	wr.address = info.addr;
	wr.bind = {info.length, window.rkey, info.mr ? info.mr->lkey : 0, info.mw_access_flags,
		   window.type};
}

int Qp::post_send(ibv_send_wr *first, ibv_send_wr **bad)
{
	return sq_poster_.post_list(queues_.send, first, bad, [this](const ibv_send_wr &verbs) {
		c2_send_wr wr = {.wr_id = verbs.wr_id,
				 .sges = sges_of(verbs.sg_list),
				 .sge_count = u32(verbs.num_sge),
				 .opcode = verbs.opcode,
				 .flags = verbs.send_flags,
				 .immediate = verbs.imm_data};
		switch (verbs.opcode) {
		case IBV_WR_SEND:
		case IBV_WR_SEND_WITH_IMM:
			if (qp.qp_type != IBV_QPT_UD)
				break;
			if (!verbs.wr.ud.ah)
				return PostResult::invalid;
			wr.key = verbs.wr.ud.remote_qkey;
			wr.datagram = {AddressHandle::of(verbs.wr.ud.ah).number,
				       verbs.wr.ud.remote_qpn};
			break;
		case IBV_WR_RDMA_WRITE:
		case IBV_WR_RDMA_WRITE_WITH_IMM:
		case IBV_WR_RDMA_READ:
			wr.address = verbs.wr.rdma.remote_addr;
			wr.key = verbs.wr.rdma.rkey;
			break;
		case IBV_WR_ATOMIC_CMP_AND_SWP:
		case IBV_WR_ATOMIC_FETCH_AND_ADD:
			wr.address = verbs.wr.atomic.remote_addr;
			wr.key = verbs.wr.atomic.rkey;
			wr.atomic = {verbs.wr.atomic.compare_add, verbs.wr.atomic.swap};
			break;
		case IBV_WR_LOCAL_INV:
			wr.sge_count = 0;
			[[fallthrough]];
		case IBV_WR_SEND_WITH_INV:
			wr.key = verbs.invalidate_rkey;
			break;
		case IBV_WR_BIND_MW:
			if (!verbs.bind_mw.mw || verbs.bind_mw.mw->type != IBV_MW_TYPE_2)
				return PostResult::invalid;
			describe_bind(wr, *verbs.bind_mw.mw, verbs.bind_mw.rkey,
				      verbs.bind_mw.bind_info);
			break;
		default:
			return PostResult::unsupported;
		}
		return queues_.send.post_extended(wr);
	});
}

int Qp::post_receive(ibv_recv_wr *first, ibv_recv_wr **bad)
{
	if (!queues_.shared)
		return rq_poster_.post_receives(queues_.receive, first, bad);
	*bad = first;
	return c2_with_errno(EINVAL);
}

int Qp::bind_type1(ibv_mw &window, const ibv_mw_bind &bind)
{
	if (bind.bind_info.mw_access_flags & IBV_ACCESS_ZERO_BASED)
		return c2_with_errno(EINVAL);
	c2_send_wr wr = {.wr_id = bind.wr_id, .flags = bind.send_flags};
	describe_bind(wr, window, ibv_inc_rkey(window.rkey), bind.bind_info);

	const std::scoped_lock guard(sq_poster_.lock);
	const PostResult result = sq_poster_.is_closed(queues_.send)
					  ? PostResult::invalid
					  : queues_.send.post_extended(wr);
	if (result == PostResult::ok) {
		window.rkey = wr.key;
		sq_poster_.submit(queues_.send);
	}
	return errno_of(result);
}

} // namespace c2::provider

using namespace c2::provider;

// Flattened, like the rest of the data path: under emulation, each return is a hash lookup.
[[gnu::flatten]] int c2_post_send(ibv_qp *qp, ibv_send_wr *wr, ibv_send_wr **bad)
{
	return Qp::of(qp).post_send(wr, bad);
}

[[gnu::flatten]] int c2_post_recv(ibv_qp *qp, ibv_recv_wr *wr, ibv_recv_wr **bad)
{
	return Qp::of(qp).post_receive(wr, bad);
}

int c2_bind_mw(ibv_qp *qp, ibv_mw *mw, ibv_mw_bind *bind)
{
	return Qp::of(qp).bind_type1(*mw, *bind);
}
