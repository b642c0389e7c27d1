// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "qp.h"

namespace c2::driver {
namespace {

Result<> check(const Pd &pd, const c2_qp_init &init)
{
	const Adapter &adapter = pd.adapter();
	const c2_properties &limits = adapter.properties();
	// The kernel has no use for datagrams on an iWARP port, and no way to make their handles.
	if (init.datagram && !pd.bypasses())
		return fail(C2_EOPNOTSUPP);
	if (init.max_send_wr > limits.max_qp_wr || init.max_send_sge > limits.max_sge ||
	    init.max_inline > (adapter.extended() ? max_inline_data : 0))
		return fail(C2_EINVAL);
	if (!init.srq &&
	    (init.max_receive_wr > limits.max_qp_wr || init.max_receive_sge > limits.max_sge))
		return fail(C2_EINVAL);
	if (!init.send_cq || !init.receive_cq || Cq::of(init.send_cq).bypassed() != pd.bypasses() ||
	    Cq::of(init.receive_cq).bypassed() != pd.bypasses() ||
	    (init.srq && Srq::of(init.srq).bypassed() != pd.bypasses()))
		return fail(C2_EINVAL);
	return {};
}

// Takes the adapter's word for where a classic queue is, if it is believable.
bool accept_placement(c2_queue_info &queue, u32 slot_count,
		      const request::QueuePlacement &placement, u32 min_slot_size)
{
	if (slot_count < queue.slot_count || slot_count > max_ring_slots ||
	    placement.slot_size < min_slot_size || placement.queue_index >= queue_index_limit)
		return false;
	queue.slot_count = slot_count;
	queue.slot_size = placement.slot_size;
	queue.queue_index = placement.queue_index;
	return true;
}

} // namespace

Qp::Qp(const Pd &pd, const c2_qp_init &init, void *owner)
	: adapter_(pd.adapter()), send_cq_(Cq::of(init.send_cq)),
	  receive_cq_(Cq::of(init.receive_cq)), srq_(init.srq ? &Srq::of(init.srq) : nullptr),
	  type_(init.datagram ? QpType::datagram : QpType::connected), signal_all_(init.signal_all),
	  bypassed_(pd.bypasses()), connection_(pd.adapter())
{
	queues_.owner = owner;
	info_.sq = {.slot_count = init.max_send_wr + 1,
		    .slot_size = wide_send_slot_size(init.max_send_sge, init.max_inline),
		    .max_sge = larger(init.max_send_sge, 1)};
	if (!srq_)
		info_.rq = {.index_block = size_of(info_.sq),
			    .slot_count = init.max_receive_wr + 1,
			    .slot_size = receive_slot_size(init.max_receive_sge),
			    .max_sge = larger(init.max_receive_sge, 1)};
}

Result<Owned<Qp>> Qp::create(const Pd &pd, const c2_qp_init &init, void *owner)
{
	TRY(check(pd, init));
	auto qp = TRY(make<Qp>(pd, init, owner));
	TRY(pd.adapter().qps.reserve(qp->entry_));
	qp->info_.number = qp->queues_.number = qp->entry_.id();
	TRY(pd.adapter().extended() ? qp->create_extended(pd) : qp->create_classic(pd));
	qp->entry_.publish(*qp);
	return qp;
}

Result<> Qp::create_classic(const Pd &pd)
{
	const u64 index_words = adapter_.qp_index_words(info_.number);
	const auto reply = TRY(adapter_.verbs.call(
		request::QpCreate{.sq_index_word = index_words,
				  .rq_index_word = index_words + sizeof(u16),
				  .context = info_.number,
				  .send_cq = send_cq_.handle(),
				  .receive_cq = receive_cq_.handle(),
				  .sq_slots = info_.sq.slot_count,
				  .rq_slots = info_.rq.slot_count,
				  .flags = qp_flag::read | qp_flag::write | qp_flag::bind |
					   qp_flag::answer_reads | pd.privilege(),
				  .send_sges = info_.sq.max_sge,
				  .receive_sges = info_.rq.max_sge,
				  .write_sges = info_.sq.max_sge,
				  .ord = classic_read_depth,
				  .ird = classic_read_depth,
				  .pd = pd.id()}));
	object_.adopt(adapter_.verbs, reply.qp);

	if (!accept_placement(info_.sq, reply.sq_slots, reply.sq,
			      sizeof(ClassicWrite) + info_.sq.max_sge * sizeof(Sge)) ||
	    !accept_placement(info_.rq, reply.rq_slots, reply.rq,
			      receive_slot_size(info_.rq.max_sge))) {
		c2_warn(adapter_.host(), "the adapter made a QP with unusable queues");
		return fail(C2_EIO);
	}
	return take_queues(reply.sq.index_block, reply.rq.index_block);
}

Result<> Qp::create_extended(const Pd &pd)
{
	pages_ = TRY(pd.take_heap(size_of(info_.sq) + (srq_ ? 0 : size_of(info_.rq))));
	const extended::QpCreate request = {.pd = pd.id(),
					    .context = info_.number,
					    .number = info_.number,
					    .flags = pd.privilege(),
					    .send_cq = send_cq_.handle(),
					    .receive_cq = receive_cq_.handle(),
					    .srq = srq_ ? srq_->handle() : 0,
					    .doorbell_page = pd.doorbell_page(),
					    .sq = shape_of(*pages_, info_.sq),
					    .rq = shape_of(*pages_, info_.rq),
					    .type = type_};
	const auto reply = TRY(adapter_.verbs.call(request));
	object_.adopt(adapter_.verbs, reply.qp);
	info_.sq.queue_index = reply.sq_index;
	info_.rq.queue_index = reply.rq_index;
	info_.max_inline = wide_inline_capacity(info_.sq.slot_size);
	return bypassed_ ? Result<>{} : take_queues(request.sq.index_block, request.rq.index_block);
}

Result<> Qp::take_queues(u32 sq_block, u32 rq_block)
{
	queues_.send =
		SendQueue(TRY(send_end_.init(adapter_, sq_block, info_.sq)), type_, signal_all_);
	if (srq_)
		queues_.shared = &srq_->queue();
	else
		queues_.receive =
			ReceiveQueue(TRY(receive_end_.init(adapter_, rq_block, info_.rq)));
	return {};
}

void Qp::retire()
{
	const Mutex::Guard control(adapter_.control);
	if (std::exchange(retired_, true))
		return;
	object_.destroy();
	connection_.end(control);
	// In this order, a poll that found the QP has finished before the QP goes.
	receive_cq_.forget(receive_orphans_, [&] { entry_.withdraw(); });
	send_cq_.forget(send_orphans_, [] {});
}

c2_pages *Qp::describe(c2_qp_info &info) const
{
	info = info_;
	return bypassed_ ? pages_.get() : nullptr;
}

QpQueues *Qp::queues_on(const Cq &cq)
{
	return !bypassed_ && (&cq == &send_cq_ || &cq == &receive_cq_) ? &queues_ : nullptr;
}

Qp::Group *Qp::find_group(const IpAddress &address)
{
	return groups_.find([&](const Group &group) { return group.address == address; });
}

Result<> Qp::attach(const IpAddress &address)
{
	if (type_ != QpType::datagram)
		return fail(C2_EINVAL);
	const Mutex::Guard control(adapter_.control);
	if (Group *group = find_group(address)) {
		++group->attachments;
		return {};
	}
	Group *group = TRY(groups_.append({address, 0}));
	const auto reply = adapter_.verbs.call(
		extended::Membership{.qp = handle(), .group = address, .attach = true});
	group->attachments = reply ? 1 : 0;
	groups_.erase_if([](const Group &each) { return !each.attachments; });
	TRY(reply);
	return {};
}

// Linux cannot destroy a QP whose detach has failed, so no fault of the adapter's may fail it.
Result<> Qp::detach(const IpAddress &address)
{
	const Mutex::Guard control(adapter_.control);
	Group *group = find_group(address);
	if (!group)
		return fail(C2_EINVAL);
	if (--group->attachments)
		return {};
	groups_.erase_if([](const Group &each) { return !each.attachments; });
	adapter_.verbs.release(extended::Membership{.qp = handle(), .group = address});
	return {};
}

} // namespace c2::driver

using namespace c2::driver;

int c2_qp_create(c2_pd *pd, const c2_qp_init *init, void *owner, c2_qp **qp)
{
	return hand_over(Qp::create(Pd::of(pd), *init, owner), qp);
}

void c2_qp_retire(c2_qp *qp)
{
	Qp::of(qp).retire();
}

void c2_qp_destroy(c2_qp *qp)
{
	Delete{}(&Qp::of(qp));
}

c2_pages *c2_qp_describe(c2_qp *qp, c2_qp_info *info)
{
	return Qp::of(qp).describe(*info);
}

void *c2_qp_find(c2_adapter *adapter, uint32_t number, void (*hold)(void *owner))
{
	return Adapter::of(adapter).qps.with(number, [&](Qp *qp) -> void * {
		if (!qp)
			return nullptr;
		hold(qp->owner());
		return qp->owner();
	});
}

int c2_qp_set_membership(c2_qp *qp, const uint8_t group[16], bool attached)
{
	const c2::IpAddress address = address_from(group);
	return code_of(attached ? Qp::of(qp).attach(address) : Qp::of(qp).detach(address));
}
