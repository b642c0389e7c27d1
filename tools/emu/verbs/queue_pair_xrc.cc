// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// An XRC target QP, which borrows its receives, its PD and its CQ from the SRQs of its domain.
#include "verbs/queue_pair.h"

namespace c2::emu {

bool QueuePair::enter_srq(ReceiveQueue &srq)
{
	if (srq.xrc->domain != pd_)
		return false;
	named_srq_ = &srq;
	memory_.set_accessor({.pd = srq.accessor().pd, .qp = memory_.accessor().qp});
	return true;
}

bool QueuePair::take_xrc_receive()
{
	xrc_source_ = named_srq_;
	receive_memory_.set_accessor(xrc_source_->accessor());
	return xrc_source_->take(receive_);
}

bool QueuePair::push_xrc_receive(Completion &completion, bool solicited)
{
	completion.qp_context = xrc_source_->xrc->number;
	completion.flags = completion.flags | completion_flag::xrc;
	completion.source_qp = number_;
	return push(xrc_source_->xrc->cq, completion, solicited);
}

// A receive that is half filled ends with its SRQ. The message's next packet then names no SRQ.
void QueuePair::forget_srq(const ReceiveQueue &srq)
{
	if (named_srq_ == &srq)
		named_srq_ = nullptr;
	if (xrc_source_ == &srq) {
		xrc_source_ = nullptr;
		has_receive_ = false;
	}
}

} // namespace c2::emu
