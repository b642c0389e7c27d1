// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "srq.h"

namespace c2::provider {

Result<Owned<Srq>> Srq::create(ibv_context *verbs, ibv_srq_init_attr_ex &attr)
{
	if (attr.comp_mask & IBV_SRQ_INIT_ATTR_TYPE && attr.srq_type != IBV_SRQT_BASIC)
		return std::unexpected(EOPNOTSUPP);
	if (!(attr.comp_mask & IBV_SRQ_INIT_ATTR_PD))
		return std::unexpected(EINVAL);

	auto srq = make<Srq>();
	c2_abi_srq_resp response;
	if (const int error = srq ? c2_cmd_create_srq(verbs, &attr, srq.get(), &response) : ENOMEM)
		return std::unexpected(error);
	if (const int error = srq->attach(verbs, response)) {
		c2_cmd_destroy_srq(&srq->srq);
		return std::unexpected(error);
	}
	srq->domain_ = use(&Domain::of(attr.pd));
	if (srq->domain_->thread)
		srq->end_.lock.leave_out();
	return srq;
}

int Srq::attach(ibv_context *verbs, const c2_abi_srq_resp &response)
{
	mapping_ = map(verbs, response.queue);
	if (!mapping_)
		return errno;
	const auto memory = end_.init(Context::of(verbs), mapping_, response.rq);
	if (memory)
		queue_ = SharedReceiveQueue(*memory);
	return memory.error_or(0);
}

} // namespace c2::provider

using namespace c2::provider;

ibv_srq *c2_create_srq(ibv_pd *pd, ibv_srq_init_attr *attr)
{
	ibv_srq_init_attr_ex extended = {.srq_context = attr->srq_context,
					 .attr = attr->attr,
					 .comp_mask = IBV_SRQ_INIT_ATTR_PD,
					 .pd = pd};
	ibv_srq *srq = c2_create_srq_ex(pd->context, &extended);
	attr->attr = extended.attr;
	return srq;
}

ibv_srq *c2_create_srq_ex(ibv_context *context, ibv_srq_init_attr_ex *attr)
{
	return hand_over<ibv_srq>(Srq::create(context, *attr));
}

int c2_destroy_srq(ibv_srq *srq)
{
	return destroyed(Srq::of(srq), c2_cmd_destroy_srq(srq));
}

[[gnu::flatten]] int c2_post_srq_recv(ibv_srq *srq, ibv_recv_wr *wr, ibv_recv_wr **bad)
{
	return Srq::of(srq).post(wr, bad);
}
