// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "srq.h"

namespace c2::driver {

Result<Owned<Srq>> Srq::create(const Pd &pd, u32 max_wr, u32 max_sge, void *owner)
{
	Adapter &adapter = pd.adapter();
	if (!adapter.extended())
		return fail(C2_EOPNOTSUPP);
	if (!max_wr || max_wr > adapter.properties().max_qp_wr ||
	    max_sge > adapter.properties().max_sge)
		return fail(C2_EINVAL);

	auto srq = TRY(make<Srq>(pd, owner));
	srq->info_ = {.slot_count = max_wr + 1,
		      .slot_size = receive_slot_size(max_sge),
		      .max_sge = larger(max_sge, 1)};
	TRY(adapter.srqs.reserve(srq->entry_));
	TRY(srq->create_in_adapter());
	srq->entry_.publish(*srq);
	return srq;
}

Result<> Srq::create_in_adapter()
{
	pages_ = TRY(pd_.take_heap(size_of(info_)));
	const QueueShape shape = shape_of(*pages_, info_);
	const auto reply =
		TRY(adapter_.verbs.call(extended::SrqCreate{.pd = pd_.id(),
							    .context = entry_.id(),
							    .flags = pd_.privilege(),
							    .doorbell_page = pd_.doorbell_page(),
							    .queue = shape}));
	object_.adopt(adapter_.verbs, reply.srq);
	info_.queue_index = reply.queue_index;
	if (!bypassed_)
		queue_ = SharedReceiveQueue(TRY(end_.init(adapter_, shape.index_block, info_)),
					    info_.slot_count);
	return {};
}

Srq::~Srq()
{
	object_.destroy();
	const Mutex::Guard control(adapter_.control);
	entry_.withdraw();
}

c2_pages *Srq::describe(c2_queue_info &info) const
{
	info = info_;
	return bypassed_ ? pages_.get() : nullptr;
}

Result<c2_pages *> Srq::prepare_resize(u32 max_wr, c2_queue_info &info)
{
	if (!bypassed_ || !adapter_.properties().resizes_srqs)
		return fail(C2_EOPNOTSUPP);
	if (!max_wr || max_wr > adapter_.properties().max_qp_wr)
		return fail(C2_EINVAL);
	info = info_;
	info.slot_count = max_wr + 1;
	next_pages_ = TRY(pd_.take_heap(size_of(info)));
	next_info_ = info;
	return next_pages_.get();
}

Result<> Srq::commit_resize(u32 limit)
{
	Pages pages = std::move(next_pages_);
	if (!pages)
		return fail(C2_EINVAL);
	TRY(adapter_.verbs.call(extended::SrqResize{
		.srq = handle(), .queue = shape_of(*pages, next_info_), .limit = limit}));
	pages_ = std::move(pages);
	info_ = next_info_;
	return {};
}

Result<u32> Srq::exchange_limit(u32 limit)
{
	return TRY(adapter_.verbs.call(extended::SrqLimit{.srq = handle(), .limit = limit})).limit;
}

int Srq::post(const void *&list)
{
	if (bypassed_)
		return -C2_EINVAL;
	return end_.post_list(queue_, list, [&](const void *request, const void *&next) {
		const auto receive = ReceiveRequest::read(request, next);
		return queue_.post(receive.wr_id, receive.sges);
	});
}

} // namespace c2::driver

using namespace c2::driver;

int c2_srq_create(c2_pd *pd, uint32_t max_wr, uint32_t max_sge, void *owner, c2_srq **srq)
{
	return hand_over(Srq::create(Pd::of(pd), max_wr, max_sge, owner), srq);
}

void c2_srq_destroy(c2_srq *srq)
{
	Delete{}(&Srq::of(srq));
}

c2_pages *c2_srq_describe(c2_srq *srq, c2_queue_info *queue)
{
	return Srq::of(srq).describe(*queue);
}

int c2_srq_prepare_resize(c2_srq *srq, uint32_t max_wr, c2_queue_info *queue, c2_pages **pages)
{
	const auto prepared = Srq::of(srq).prepare_resize(max_wr, *queue);
	*pages = prepared.value_or(nullptr);
	return code_of(prepared);
}

int c2_srq_commit_resize(c2_srq *srq, const uint32_t *limit)
{
	constexpr uint32_t unchanged = c2::extended::SrqLimit::unchanged;
	if (limit && *limit == unchanged)
		return -C2_EINVAL;
	return code_of(Srq::of(srq).commit_resize(limit ? *limit : unchanged));
}

int c2_srq_set_limit(c2_srq *srq, uint32_t limit)
{
	if (limit == c2::extended::SrqLimit::unchanged)
		return -C2_EINVAL;
	return code_of(Srq::of(srq).exchange_limit(limit));
}

int c2_srq_get_limit(c2_srq *srq, uint32_t *limit)
{
	const auto current = Srq::of(srq).exchange_limit(c2::extended::SrqLimit::unchanged);
	*limit = current.value_or(0);
	return code_of(current);
}

int c2_srq_post(c2_srq *srq, const void **list)
{
	return Srq::of(srq).post(*list);
}
