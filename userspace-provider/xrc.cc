// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// XRC's receiving side. The target QP is the kernel's, and the process holds only a handle to it.
// The work is done by the process's XRC SRQs, each of which completes on a CQ as a QP would.
#include "findings/refusals.h"
#include "qp.h"

namespace c2::provider {

Result<Owned<Qp>> Qp::open(ibv_context *verbs, ibv_qp_open_attr &attr)
{
	auto qp = make<Qp>(Context::of(verbs));
	if (const int error = qp ? c2_cmd_open_qp(verbs, &attr, qp.get()) : ENOMEM)
		return std::unexpected(error);
	return qp;
}

Result<Owned<Qp>> Qp::stand_in_for(Srq &srq, ibv_cq *cq)
{
	auto self = make<Qp>(Context::of(cq->context));
	if (!self)
		return std::unexpected(ENOMEM);
	self->qp = {.srq = &srq.srq, .qp_num = c2_xrc_srq_number(&srq.srq)};
	self->queues_ = {.number = self->qp.qp_num, .owner = self.get(), .shared = &srq.queue()};
	self->receive_cq_ = &Cq::of(cq);
	self->checked_.queues = &self->queues_;
	self->checked_.receive_cq = &self->receive_cq_->checked();
	self->checked_.receives = &srq.log();
	if (const int error = self->receive_cq_->join(self->receive_member_))
		return std::unexpected(error);
	self->enter_table();
	return self;
}

} // namespace c2::provider

using namespace c2::provider;

int c2_finish_xrcd_verb(ibv_context *context, const char *verb, int err)
{
	return call_of(context, verb).finish(err, [&](int error) {
		if (error == EBUSY)
			return Cause(c2::FindingKind::object_in_use,
				     "finds the XRC domain in use by a QP or an SRQ");
		if (error == EOPNOTSUPP && Context::of(context).is_iwarp())
			return Cause(c2::FindingKind::refused_verb,
				     "needs XRC, which an iWARP port does not have");
		return Cause();
	});
}

ibv_qp *c2_open_qp(ibv_context *context, ibv_qp_open_attr *attr)
{
	VerbCall call = call_of(context, "ibv_open_qp", attr->qp_num);
	return call.finish_create<ibv_qp>(Qp::open(context, *attr), [](int error) {
		if (error != EINVAL)
			return Cause();
		return Cause(c2::FindingKind::refused_verb, "finds no such XRC QP in that domain");
	});
}

int c2_get_srq_num(ibv_srq *srq, uint32_t *number)
{
	if (!Srq::of(srq).is_xrc())
		return c2_with_errno(EOPNOTSUPP);
	*number = c2_xrc_srq_number(srq);
	return 0;
}
