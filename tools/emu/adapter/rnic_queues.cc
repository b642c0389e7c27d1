// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The requests on CQs, SRQs and QPs.
#include "adapter/rnic.h"

#include "base/log.h"

namespace c2::emu {
namespace {

constexpr u32 classic_send_slot = sizeof(ClassicWrite) + classic_max_sge * sizeof(Sge);
constexpr u32 classic_receive_slot = receive_slot_size(classic_max_sge);
constexpr u32 classic_qp_flags =
	qp_flag::read | qp_flag::write | qp_flag::bind | qp_flag::stag_zero | qp_flag::answer_reads;

std::unexpected<Status> refuse(Status status)
{
	return std::unexpected(status);
}

bool valid_slot_count(u32 slots, u32 max_depth)
{
	return slots >= 1 && slots <= max_depth + 1;
}

Status check(const request::QpCreate &request)
{
	if (request.srq || request.flags & ~classic_qp_flags) {
		log("refused a QP with flags {:#x} and SRQ {}", u32(request.flags),
		    u32(request.srq));
		return Status::not_implemented;
	}
	if (!valid_slot_count(request.sq_slots, limits::classic_work_requests))
		return Status::bad_sq_depth;
	if (!valid_slot_count(request.rq_slots, limits::classic_work_requests))
		return Status::bad_rq_depth;
	if (request.send_sges > classic_max_sge || request.write_sges > classic_max_sge)
		return Status::bad_send_sge_limit;
	if (request.receive_sges > classic_max_sge)
		return Status::bad_receive_sge_limit;
	if (request.ord > iwarp::max_read_depth)
		return Status::bad_ord;
	return request.ird > iwarp::max_read_depth ? Status::bad_ird : Status::ok;
}

} // namespace

request::CqCreate::Reply Rnic::add(std::unique_ptr<CompletionWriter> cq)
{
	const request::CqCreate::Reply reply = {
		.queue_index = cq->handle(), .index_block = cq->index_block(), .cq = cq->handle()};
	cqs_.emplace(reply.cq, std::move(cq));
	return reply;
}

Answer<request::CqCreate::Reply> Rnic::serve(const request::CqCreate &request)
{
	if (request.slot_size != sizeof(Completion))
		return refuse(Status::bad_modifier);
	if (request.slot_count < 2 ||
	    !valid_slot_count(request.slot_count, limits::classic_cq_depth))
		return refuse(Status::bad_cq_depth);
	auto block = services_.ram.allocate(sizeof(IndexBlock));
	if (!block || cqs_.size() == limits::cqs)
		return refuse(Status::out_of_resources);
	const CompletionWriter::Place place = {0, request.index_word, request.ring,
					       request.slot_count};
	return add(std::make_unique<CompletionWriter>(services_, std::move(*block), place, false,
						      request.context, 0));
}

Answer<request::CqCreate::Reply> Rnic::serve(const extended::CqCreate &request)
{
	if (request.vector >= limits::completion_vectors)
		return refuse(Status::bad_modifier);
	if (request.slot_count < 2 || !valid_slot_count(request.slot_count, limits::cq_depth))
		return refuse(Status::bad_cq_depth);
	if (cqs_.size() == limits::cqs)
		return refuse(Status::out_of_resources);
	auto block = services_.ram.borrow(request.index_block, sizeof(IndexBlock));
	if (!block)
		return refuse(Status::bad_address);
	return add(std::make_unique<CompletionWriter>(
		services_, std::move(*block),
		CompletionWriter::extended_place(request.memory, request.slot_count), true,
		request.context, request.vector));
}

Answer<> Rnic::serve(const extended::CqResize &request)
{
	CompletionWriter *cq = find(cqs_, request.cq);
	if (!cq)
		return refuse(Status::bad_cq);
	if (request.slot_count < 2 || !valid_slot_count(request.slot_count, limits::cq_depth))
		return refuse(Status::bad_cq_depth);
	return cq->resize(CompletionWriter::extended_place(request.memory, request.slot_count));
}

Answer<> Rnic::serve(const request::CqDestroy &request)
{
	const CompletionWriter *cq = find(cqs_, request.object);
	if (!cq || cq->users)
		return refuse(cq ? Status::in_use : Status::bad_cq);
	cqs_.erase(request.object);
	services_.mailbox.withdraw_events(ObjectType::cq, request.object);
	return {};
}

std::optional<WorkQueuePlace> Rnic::allocate_queue(u32 slot_count, u32 slot_size)
{
	auto block = services_.ram.allocate(u32(WorkQueuePlace::size(slot_count, slot_size)));
	if (!block)
		return {};
	return WorkQueuePlace{std::move(*block), slot_count, slot_size,
			      QueueTable::classic_doorbell};
}

std::optional<WorkQueuePlace> Rnic::borrow_queue(const QueueShape &shape, u32 min_slot_size,
						 u32 page)
{
	if (!valid_slot_count(shape.slot_count, limits::work_requests) ||
	    shape.slot_size < min_slot_size ||
	    shape.slot_size > wide_send_slot_size(max_sge, max_inline_data) ||
	    page >= limits::doorbell_pages)
		return {};
	auto block = services_.ram.borrow(shape.index_block,
					  WorkQueuePlace::size(shape.slot_count, shape.slot_size));
	if (!block)
		return {};
	return WorkQueuePlace{std::move(*block), shape.slot_count, shape.slot_size, page};
}

Answer<extended::SrqCreate::Reply> Rnic::serve(const extended::SrqCreate &request)
{
	if (srqs_.size() == limits::srqs)
		return refuse(Status::out_of_resources);
	if (request.pd == cq_memory_pd)
		return refuse(Status::bad_pd);
	auto place = borrow_queue(request.queue, receive_slot_size(0), request.doorbell_page);
	if (!place)
		return refuse(Status::bad_rq_depth);

	const Accessor accessor = {request.pd, (request.flags & qp_flag::stag_zero) != 0};
	auto srq = std::make_unique<ReceiveReader>(services_, std::move(*place), accessor,
						   request.context);
	const u32 index = srq->queue().index();
	srqs_.emplace(index, std::move(srq));
	return extended::SrqCreate::Reply{.srq = index, .queue_index = index};
}

Answer<extended::SrqLimit::Reply> Rnic::serve(const extended::SrqLimit &request)
{
	ReceiveReader *srq = find(srqs_, request.srq);
	if (!srq)
		return refuse(Status::bad_srq);
	if (request.limit != extended::SrqLimit::unchanged) {
		if (request.limit >= srq->queue().slot_count())
			return refuse(Status::bad_modifier);
		srq->set_limit(request.limit);
	}
	return extended::SrqLimit::Reply{.limit = srq->limit()};
}

Answer<> Rnic::serve(const extended::SrqResize &request)
{
	ReceiveReader *srq = find(srqs_, request.srq);
	if (!srq)
		return refuse(Status::bad_srq);
	WorkReader &queue = srq->queue();
	const u32 limit =
		request.limit == extended::SrqLimit::unchanged ? srq->limit() : u32(request.limit);
	if (request.queue.slot_size != queue.slot_size() || limit >= request.queue.slot_count)
		return refuse(Status::bad_modifier);
	auto place = borrow_queue(request.queue, queue.slot_size(), queue.doorbell_page());
	if (!place || !queue.move_to(std::move(*place)))
		return refuse(Status::bad_rq_depth);
	srq->set_limit(limit);
	return {};
}

Answer<> Rnic::serve(const extended::SrqDestroy &request)
{
	const ReceiveReader *srq = find(srqs_, request.object);
	if (!srq || srq->users)
		return refuse(srq ? Status::in_use : Status::bad_srq);
	srqs_.erase(request.object);
	services_.mailbox.withdraw_events(ObjectType::srq, request.object);
	return {};
}

QueuePair &Rnic::add(std::unique_ptr<QueuePair> qp)
{
	QueuePair &added = *qp;
	if (added.number())
		qps_by_number_.emplace(added.number(), &added);
	qps_.emplace(added.handle(), std::move(qp));
	return added;
}

Answer<request::QpCreate::Reply> Rnic::serve(const request::QpCreate &request)
{
	if (const Status status = check(request); status != Status::ok)
		return refuse(status);
	CompletionWriter *send_cq = find(cqs_, request.send_cq);
	CompletionWriter *receive_cq = find(cqs_, request.receive_cq);
	if (!send_cq || !receive_cq)
		return refuse(Status::bad_cq);
	auto sq = allocate_queue(request.sq_slots, classic_send_slot);
	auto rq = allocate_queue(request.rq_slots, classic_receive_slot);
	if (!sq || !rq || qps_.size() == limits::qps)
		return refuse(Status::out_of_resources);

	const Accessor accessor = {request.pd, (request.flags & qp_flag::stag_zero) != 0,
				   ++last_qp_serial_};
	QueuePair &qp = add(
		std::make_unique<ConnectedQp>(services_,
					      QpParts{request.context, 0, accessor, *send_cq,
						      *receive_cq, std::move(*sq), std::move(rq)},
					      request.flags, datagram_port_.get()));
	std::ignore = qp.modify({.mask = extended::QpModify::set_ord | extended::QpModify::set_ird,
				 .ord = u8(request.ord),
				 .ird = u8(request.ird)});
	services_.bus.publish<u16>(request.sq_index_word, 0);
	services_.bus.publish<u16>(request.rq_index_word, 0);
	return request::QpCreate::Reply{.sq_slots = request.sq_slots,
					.rq_slots = request.rq_slots,
					.send_sges = classic_max_sge,
					.receive_sges = classic_max_sge,
					.write_sges = classic_max_sge,
					.ord = request.ord,
					.ird = request.ird,
					.sq = qp.send_queue().placement(),
					.rq = qp.receive_queue().placement(),
					.qp = qp.handle()};
}

Answer<extended::QpCreate::Reply> Rnic::serve(const extended::QpCreate &request)
{
	CompletionWriter *send_cq = find(cqs_, request.send_cq);
	CompletionWriter *receive_cq = find(cqs_, request.receive_cq);
	ReceiveReader *srq = find(srqs_, request.srq);
	if (!send_cq || !receive_cq)
		return refuse(Status::bad_cq);
	if (request.srq && !srq)
		return refuse(Status::bad_srq);
	if (request.pd == cq_memory_pd)
		return refuse(Status::bad_pd);
	if (request.type > QpType::datagram || !request.number || request.number >= multicast_qp ||
	    qps_by_number_.contains(request.number))
		return refuse(Status::bad_modifier);
	if (qps_.size() == limits::qps)
		return refuse(Status::out_of_resources);
	auto sq = borrow_queue(request.sq, wide_send_slot_size(0, 0), request.doorbell_page);
	auto rq = srq ? std::nullopt
		      : borrow_queue(request.rq, receive_slot_size(0), request.doorbell_page);
	if (!sq || (!srq && !rq))
		return refuse(sq ? Status::bad_rq_depth : Status::bad_sq_depth);

	const Accessor accessor = {request.pd, (request.flags & qp_flag::stag_zero) != 0,
				   ++last_qp_serial_};
	QpParts parts = {request.context, request.number, accessor,	 *send_cq,
			 *receive_cq,	  std::move(*sq), std::move(rq), srq};
	const QueuePair &qp =
		request.type == QpType::datagram
			? add(std::make_unique<DatagramQp>(services_, std::move(parts),
							   *datagram_port_, address_handles_))
			: add(std::make_unique<ConnectedQp>(services_, std::move(parts),
							    request.flags, datagram_port_.get()));
	return extended::QpCreate::Reply{.qp = qp.handle(),
					 .sq_index = qp.send_queue().index(),
					 .rq_index = qp.receive_queue().index()};
}

Answer<request::QpModify::Reply> Rnic::serve(const request::QpModify &request)
{
	using Wide = extended::QpModify;
	constexpr u32 unchanged = request::QpModify::unchanged;
	auto *qp = dynamic_cast<ConnectedQp *>(find(qps_, request.qp));
	if (!qp)
		return refuse(Status::bad_qp);
	if (request.sq_slots != unchanged || request.rq_slots != unchanged ||
	    (request.next_state != unchanged && request.next_state > u32(QpState::error))) {
		log("refused to resize a QP, or to give it state {:#x}", u32(request.next_state));
		return refuse(Status::not_implemented);
	}

	const Wide wide = {.mask = (request.next_state != unchanged ? Wide::set_state : 0) |
				   (request.ord != unchanged ? Wide::set_ord : 0) |
				   (request.ird != unchanged ? Wide::set_ird : 0),
			   .state = QpState(u32(request.next_state)),
			   .ord = u8(smaller<u32>(request.ord, 0xff)),
			   .ird = u8(smaller<u32>(request.ird, 0xff))};
	return qp->modify(wide).transform([&] {
		return request::QpModify::Reply{.ord = qp->ord(),
						.ird = qp->ird(),
						.sq_slots = qp->send_queue().slot_count(),
						.rq_slots = qp->receive_queue().slot_count(),
						.sq = qp->send_queue().placement(),
						.rq = qp->receive_queue().placement()};
	});
}

Answer<> Rnic::serve(const extended::QpModify &request)
{
	QueuePair *qp = find(qps_, request.qp);
	if (!qp || !qp->send_queue().wide())
		return refuse(Status::bad_qp);
	return qp->modify(request);
}

Answer<> Rnic::serve(const request::QpDestroy &request)
{
	QueuePair *qp = find(qps_, request.object);
	if (!qp)
		return refuse(Status::bad_qp);
	qp->prepare_for_destroy();
	qps_by_number_.erase(qp->number());
	qps_.erase(request.object);
	services_.mailbox.withdraw_events(ObjectType::qp, request.object);
	return {};
}

} // namespace c2::emu
