// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "cq.h"

#include "qp.h"

namespace c2::driver {
namespace {

constexpr u32 ring_page_size = 4096;

} // namespace

Result<Owned<Cq>> Cq::create(Adapter &adapter, c2_context *context, u32 entries, u32 vector,
			     const c2_pinned *memory, void *owner)
{
	const c2_properties &limits = adapter.properties();
	if (!entries || entries > limits.max_cqe || vector >= limits.completion_vectors ||
	    (memory && !adapter.extended()))
		return fail(C2_EINVAL);

	auto cq = TRY(make<Cq>(adapter, owner));
	TRY(adapter.cqs.reserve(cq->entry_));
	TRY(adapter.extended() ? cq->create_extended(context, entries + 1, vector, memory)
			       : cq->create_classic(entries + 1));
	cq->entry_.publish(*cq);
	return cq;
}

Result<Stag> Cq::register_memory(const c2_pinned &memory, u32 slot_count)
{
	if (memory.address % sizeof(Completion) || memory.length < cq_memory_size(slot_count))
		return fail(C2_EINVAL);
	return Stag::register_pinned(adapter_, cq_memory_pd, memory, memory_flag::local_write);
}

// The card is only known to take rings that start a page, so the head ends the page before.
Result<> Cq::create_classic(u32 slot_count)
{
	constexpr u32 head_offset = ring_page_size - sizeof(CqHead);
	const std::size_t size = head_offset + cq_memory_size(slot_count);
	TRY(own_memory_.allocate(size, size));
	const u64 head = own_memory_.chunks().front().bus + head_offset;
	const request::CqCreate request = {.index_word = head,
					   .context = entry_.id(),
					   .ring = head + sizeof(CqHead),
					   .slot_size = sizeof(Completion),
					   .slot_count = slot_count};
	return attach(TRY(adapter_.verbs.call(request)), slot_count, head_offset);
}

// The ring is a region that is addressed from zero.
Result<> Cq::create_extended(c2_context *context, u32 slot_count, u32 vector,
			     const c2_pinned *memory)
{
	bypassed_ = memory;
	if (memory) {
		region_ = TRY(register_memory(*memory, slot_count));
	} else {
		TRY(own_memory_.allocate(cq_memory_size(slot_count), ring_page_size));
		region_ = TRY(Stag::register_coherent(adapter_, cq_memory_pd, own_memory_.chunks(),
						      memory_flag::local_write));
	}
	pages_ = TRY(adapter_.heap.take(sizeof(IndexBlock), quota_of(context)));
	const extended::CqCreate request = {.vector = vector,
					    .context = entry_.id(),
					    .memory = {.stag = region_.value()},
					    .slot_count = slot_count,
					    .index_block = Device::window_offset(*pages_)};
	auto reply = TRY(adapter_.verbs.call(request));
	reply.index_block = request.index_block;
	return attach(reply, slot_count, 0);
}

Result<> Cq::attach(const request::CqCreate::Reply &reply, u32 slot_count, u32 head_offset)
{
	object_.adopt(adapter_.verbs, reply.cq);
	IndexBlock *block = TRY(adapter_.device.index_block(reply.index_block));
	if (!bypassed_)
		queue_ = {{own_memory_, head_offset}, slot_count, block, adapter_.extended()};
	TRY(adapter_.interrupts.connect(reply.queue_index, *this));
	queue_index_ = reply.queue_index;
	return {};
}

// Interrupts go first: once the adapter has destroyed the CQ, it may give the index to another.
Cq::~Cq()
{
	if (queue_index_)
		adapter_.interrupts.disconnect(queue_index_);
	object_.destroy();
	const Mutex::Guard control(adapter_.control);
	entry_.withdraw();
}

Result<> Cq::resize(u32 entries, const c2_pinned &memory)
{
	if (!bypassed_)
		return fail(C2_EOPNOTSUPP);
	if (!entries || entries > adapter_.properties().max_cqe)
		return fail(C2_EINVAL);
	Stag fresh = TRY(register_memory(memory, entries + 1));
	TRY(adapter_.verbs.call(extended::CqResize{
		.cq = handle(), .memory = {.stag = fresh.value()}, .slot_count = entries + 1}));
	region_ = std::move(fresh);
	return {};
}

// A QP of this CQ takes the poll lock before it goes, so it stays valid. Another would not.
QpQueues *Cq::find_qp(u32 number)
{
	return adapter_.qps.with(number,
				 [&](Qp *qp) { return qp ? qp->queues_on(*this) : nullptr; });
}

int Cq::poll(int count, void *array)
{
	if (bypassed_)
		return -C2_EINVAL;
	const SpinLock::Guard guard(poll_lock_);
	int found = 0;
	for (c2_wc wc; found < count; ++found) {
		if (!queue_.poll(wc, [&](u32 number) { return find_qp(number); }) &&
		    !poll_orphans(wc))
			break;
		c2_write_completion(array, found, &wc);
	}
	return found;
}

bool Cq::poll_orphans(c2_wc &wc)
{
	while (Orphans *orphans = orphans_.load()) {
		wc = {.owner = orphans->qp.owner,
		      .qp_num = orphans->qp.number,
		      .status = C2_WC_WR_FLUSH_ERR,
		      .opcode = orphans->opcode};
		if (orphans->queue.abandon_one(wc.wr_id))
			return true;
		unlist(*orphans);
	}
	return false;
}

void Cq::unlist(Orphans &orphans)
{
	if (!std::exchange(orphans.listed, false))
		return;
	Orphans *before = orphans_.load();
	if (before == &orphans)
		return orphans_.store(orphans.next);
	while (before->next != &orphans)
		before = before->next;
	before->next = orphans.next;
}

void Cq::flush(Orphans &orphans)
{
	{
		const SpinLock::Guard guard(poll_lock_);
		if (!std::exchange(orphans.listed, true))
			orphans.next = orphans_.exchange(&orphans);
	}
	// Not from here: the poster may hold a lock that its handler takes.
	adapter_.events.announce_flushes();
}

void Cq::announce_flushes()
{
	if (orphans_.load() && armed_.load())
		notify();
}

bool Cq::arm(bool solicited_only)
{
	if (bypassed_)
		return false;
	armed_.store(true);
	if (!solicited_only)
		armed_for_any_.store(true);
	// A request for any completion stands until it is met. The card does not show whether it
	// has been.
	const bool stands = !adapter_.extended() && armed_for_any_.load();
	queue_.arm(solicited_only && !stands);
	return !queue_.empty() || orphans_.load();
}

void Cq::notify()
{
	const SpinLock::Guard guard(notify_lock_);
	armed_.store(false);
	armed_for_any_.store(false);
	if (!silenced_)
		c2_notify_completion(owner_);
}

void Cq::silence()
{
	const SpinLock::Guard guard(notify_lock_);
	silenced_ = true;
}

// The kernel's users share their CQs, never replace one, and wait without end for a QP to drain.
// Only a reset frees them. On a classic adapter a CQ that is not bypassed may be a process's.
void Cq::report_overrun() const
{
	c2_notify(adapter_.host(), C2_EVENT_CQ_ERROR, owner_);
	if (adapter_.extended() && !bypassed_)
		adapter_.device.give_up("a CQ of the kernel's has overrun");
}

} // namespace c2::driver

using namespace c2::driver;

size_t c2_cq_memory_size(uint32_t entries)
{
	return c2::cq_memory_size(entries + 1);
}

int c2_cq_create(c2_adapter *adapter, c2_context *context, uint32_t entries, uint32_t vector,
		 const c2_pinned *memory, void *owner, c2_cq **cq)
{
	return hand_over(Cq::create(Adapter::of(adapter), context, entries, vector, memory, owner),
			 cq);
}

int c2_cq_resize(c2_cq *cq, uint32_t entries, const c2_pinned *memory)
{
	return code_of(Cq::of(cq).resize(entries, *memory));
}

void c2_cq_silence(c2_cq *cq)
{
	Cq::of(cq).silence();
}

void c2_cq_destroy(c2_cq *cq)
{
	Delete{}(&Cq::of(cq));
}

c2_pages *c2_cq_pages(c2_cq *cq)
{
	return Cq::of(cq).pages();
}

int c2_cq_poll(c2_cq *cq, int count, void *array)
{
	return Cq::of(cq).poll(count, array);
}

bool c2_cq_arm(c2_cq *cq, bool solicited_only)
{
	return Cq::of(cq).arm(solicited_only);
}
