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
	srq->domain_ = add_reference(&Domain::of(attr.pd));
	if (srq->domain_->thread)
		srq->poster_.lock.elide();
	return srq;
}

int Srq::attach(ibv_context *verbs, const c2_abi_srq_resp &response)
{
	mapping_ = map(verbs, response.queue);
	if (!mapping_)
		return errno;
	// The records cannot move later, since CQs read them without a lock.
	const Context &context = Context::of(verbs);
	const u32 records = larger(response.rq.slot_count, context.max_resized_srq_wr());
	const auto memory = poster_.init(context, mapping_, response.rq, records);
	if (memory)
		queue_ = SharedReceiveQueue(*memory, records);
	return memory.error_or(0);
}

int Srq::modify(ibv_srq_attr &attr, int mask)
{
	if (mask & IBV_SRQ_MAX_WR)
		return resize(attr, mask);
	return c2_cmd_modify_srq(&srq, &attr, mask, nullptr);
}

int Srq::resize(ibv_srq_attr &attr, int mask)
{
	const std::scoped_lock guard(poster_.lock);
	if (attr.max_wr < queue_.outstanding())
		return EINVAL;

	c2_abi_srq_resp response = {};
	const c2_abi_srq_resize prepare = {.response = reinterpret_cast<std::uintptr_t>(&response),
					   .step = C2_SRQ_RESIZE_PREPARE};
	if (const int error = c2_cmd_modify_srq(&srq, &attr, mask, &prepare))
		return error;
	Mapping mapping = map(srq.context, response.queue);
	if (!mapping)
		return errno;
	const c2_abi_srq_resize commit = {.step = C2_SRQ_RESIZE_COMMIT};
	if (const int error = c2_cmd_modify_srq(&srq, &attr, mask, &commit))
		return error;

	mapping_ = std::move(mapping);
	queue_.move_to(reinterpret_cast<IndexBlock *>(&mapping_[response.rq.index_block]),
		       response.rq.slot_count);
	return 0;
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
	return release_to_verbs<ibv_srq>(Srq::create(context, *attr));
}

int c2_modify_srq(ibv_srq *srq, ibv_srq_attr *attr, int mask)
{
	return c2_with_errno(Srq::of(srq).modify(*attr, mask));
}

int c2_destroy_srq(ibv_srq *srq)
{
	return finish_destroy(Srq::of(srq), c2_cmd_destroy_srq(srq));
}

[[gnu::flatten]] int c2_post_srq_recv(ibv_srq *srq, ibv_recv_wr *wr, ibv_recv_wr **bad)
{
	return Srq::of(srq).post(wr, bad);
}
