// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "device/commands/srq.h"

#include "device/commands/queue_placement.h"

namespace c2::emu {

Result<extended::SrqCreate::Reply> SrqCommands::serve(const extended::SrqCreate &request)
{
	if (queues_.srqs().full())
		return refuse(Status::out_of_resources);
	if (request.pd == pd_without_qps)
		return refuse(Status::bad_pd);
	auto place = place_extended_queue(ram_, request.queue, receive_slot_size(0),
					  request.doorbell_page);
	if (!place)
		return refuse(Status::bad_rq_depth);

	const Accessor accessor = {request.pd, (request.flags & qp_flag::stag_zero) != 0};
	const ReceiveQueue &srq = queues_.create_srq(std::move(*place), accessor, request.context);
	return extended::SrqCreate::Reply{.srq = srq.handle(), .queue_index = srq.handle()};
}

Result<extended::SrqCreate::Reply> SrqCommands::serve(const roce::XrcSrqCreate &request)
{
	CompletionQueue *cq = queues_.cqs().find(request.cq);
	if (!cq)
		return refuse(Status::bad_cq);
	if (!request.number || request.number >= multicast_qp ||
	    queues_.find_xrc_srq(request.number))
		return refuse(Status::bad_modifier);
	const auto reply = serve(static_cast<const extended::SrqCreate &>(request));
	if (reply)
		queues_.join_xrc_domain(*queues_.srqs().find(reply->srq),
					{request.number, request.domain, *cq});
	return reply;
}

Result<extended::SrqLimit::Reply> SrqCommands::serve(const extended::SrqLimit &request)
{
	ReceiveQueue *srq = queues_.srqs().find(request.srq);
	if (!srq)
		return refuse(Status::bad_srq);
	if (request.limit != extended::SrqLimit::unchanged) {
		if (request.limit >= srq->queue().slot_count())
			return refuse(Status::bad_modifier);
		srq->set_limit(request.limit);
	}
	return extended::SrqLimit::Reply{.limit = srq->limit()};
}

Result<> SrqCommands::serve(const extended::SrqResize &request)
{
	ReceiveQueue *srq = queues_.srqs().find(request.srq);
	if (!srq)
		return refuse(Status::bad_srq);
	WorkQueue &queue = srq->queue();
	const u32 limit =
		request.limit == extended::SrqLimit::unchanged ? srq->limit() : u32(request.limit);
	if (request.queue.slot_size != queue.slot_size() || limit >= request.queue.slot_count)
		return refuse(Status::bad_modifier);
	auto place =
		place_extended_queue(ram_, request.queue, queue.slot_size(), queue.doorbell_page());
	if (!place || !queue.move_to(std::move(*place)))
		return refuse(Status::bad_rq_depth);
	srq->set_limit(limit);
	return {};
}

Result<> SrqCommands::serve(const extended::SrqDestroy &request)
{
	return queues_.destroy_srq(request.object);
}

} // namespace c2::emu
