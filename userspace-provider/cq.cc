// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "cq.h"

#include <cstring>

namespace c2::provider {
namespace {

static_assert(int{C2_WC_LOC_LEN_ERR} == IBV_WC_LOC_LEN_ERR &&
	      int{C2_WC_WR_FLUSH_ERR} == IBV_WC_WR_FLUSH_ERR &&
	      int{C2_WC_RNR_RETRY_EXC_ERR} == IBV_WC_RNR_RETRY_EXC_ERR &&
	      int{C2_WC_GENERAL_ERR} == IBV_WC_GENERAL_ERR &&
	      int{C2_WC_LOCAL_INV} == IBV_WC_LOCAL_INV &&
	      int{C2_WC_RECV_RDMA_WITH_IMM} == IBV_WC_RECV_RDMA_WITH_IMM &&
	      int{C2_WC_GRH} == IBV_WC_GRH && int{C2_WC_WITH_IMM} == IBV_WC_WITH_IMM &&
	      int{C2_WC_WITH_INV} == IBV_WC_WITH_INV);

constexpr std::size_t page_size = 4096;
// What a parent domain's allocator is told that the memory is for.
constexpr u64 cq_resource = 1;

int check(const ibv_cq_init_attr_ex &attr, u32 max_cqe)
{
	const u32 flags = attr.comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS ? attr.flags : 0;
	if (attr.comp_mask & ~(IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD) ||
	    flags & ~IBV_CREATE_CQ_ATTR_SINGLE_THREADED ||
	    attr.wc_flags & ~(u64{IBV_WC_STANDARD_FLAGS} | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP))
		return EOPNOTSUPP;
	if (!attr.cqe || attr.cqe > max_cqe ||
	    (attr.comp_mask & IBV_CQ_INIT_ATTR_MASK_PD &&
	     (!attr.parent_domain || !Domain::of(attr.parent_domain).protection)))
		return EINVAL;
	return 0;
}

} // namespace

Result<Owned<Cq>> Cq::create(ibv_context *verbs, const ibv_cq_init_attr_ex &attr)
{
	Context &context = Context::of(verbs);
	if (const int error = check(attr, context.max_cqe()))
		return std::unexpected(error);
	auto cq = make<Cq>(context);
	if (!cq)
		return std::unexpected(ENOMEM);
	if (attr.comp_mask & IBV_CQ_INIT_ATTR_MASK_PD)
		cq->domain_ = use(&Domain::of(attr.parent_domain));
	if ((cq->domain_ && cq->domain_->thread) ||
	    (attr.comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS &&
	     attr.flags & IBV_CREATE_CQ_ATTR_SINGLE_THREADED))
		cq->lock_.leave_out();

	RingMemory memory = cq->allocate_ring(attr.cqe);
	c2_abi_cq_resp response;
	if (const int error =
		    memory ? c2_cmd_create_cq(verbs, &attr, memory.get(), cq.get(), &response)
			   : ENOMEM)
		return std::unexpected(error);
	cq->index_block_ = map(verbs, response.index_block);
	if (!cq->index_block_) {
		const int error = errno;
		c2_cmd_destroy_cq(&cq->cq);
		return std::unexpected(error);
	}
	cq->use_ring(std::move(memory), attr.cqe);
	cq->install_extended_polling();
	return cq;
}

Cq::RingMemory Cq::allocate_ring(u32 entries) const
{
	const std::size_t size = round_up(CompletionQueue::memory_size(entries + 1), page_size);
	Domain *allocator = domain_ && domain_->allocator.alloc ? domain_.get() : nullptr;
	void *memory = IBV_ALLOCATOR_USE_DEFAULT;
	if (allocator)
		memory = allocator->allocator.alloc(allocator, allocator->allocator.pd_context,
						    size, page_size, cq_resource);
	if (memory != IBV_ALLOCATOR_USE_DEFAULT)
		return {memory, {allocator, size}};

	memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory != MAP_FAILED && ibv_dontfork_range(memory, size)) {
		munmap(memory, size);
		memory = MAP_FAILED;
	}
	return {memory == MAP_FAILED ? nullptr : memory, {nullptr, size}};
}

void Cq::FreeRing::operator()(void *memory) const
{
	if (allocator)
		return allocator->allocator.free(allocator, allocator->allocator.pd_context, memory,
						 cq_resource);
	ibv_dofork_range(memory, size);
	munmap(memory, size);
}

void Cq::use_ring(RingMemory memory, u32 entries)
{
	memory_ = std::move(memory);
	queue_ = CompletionQueue(memory_.get(), entries + 1,
				 reinterpret_cast<IndexBlock *>(index_block_.get()), true);
}

int Cq::resize(u32 entries)
{
	if (!entries || entries > context_.max_cqe())
		return EINVAL;
	RingMemory memory = allocate_ring(entries);
	if (!memory)
		return ENOMEM;
	const std::scoped_lock guard(lock_);
	const int error = c2_cmd_resize_cq(&cq, int(entries), memory.get());
	if (!error)
		use_ring(std::move(memory), entries);
	return error;
}

void Cq::join(Member &member)
{
	const std::scoped_lock guard(lock_);
	member.previous = &members_;
	member.next = members_.next;
	member.previous->next = member.next->previous = &member;
}

void Cq::leave(Member &member)
{
	member.previous->next = member.next;
	member.next->previous = member.previous;
}

// A dead adapter cannot flush, so the provider does.
bool Cq::next_abandoned(c2_wc &wc)
{
	// It may have written its last completions just before it died.
	if (!queue_.empty())
		return next(wc);
	for (const Member *member = members_.next; member != &members_; member = member->next) {
		wc = {.qp_num = member->qp->number,
		      .status = C2_WC_WR_FLUSH_ERR,
		      .opcode = member->opcode};
		if (member->queue->abandon_one(wc.wr_id))
			return true;
	}
	return false;
}

int Cq::poll(int count, ibv_wc *array)
{
	const std::scoped_lock guard(lock_);
	int found = 0;
	for (c2_wc wc; found < count && next(wc); ++found)
		array[found] = {.wr_id = wc.wr_id,
				.status = ibv_wc_status(wc.status),
				.opcode = ibv_wc_opcode(wc.opcode),
				.vendor_err = wc.vendor_err,
				.byte_len = wc.byte_len,
				.invalidated_rkey = wc.immediate_or_key,
				.qp_num = wc.qp_num,
				.src_qp = wc.src_qp,
				.wc_flags = wc.flags};
	return found;
}

int Cq::next_current()
{
	if (!next(current_))
		return ENOENT;
	ex.wr_id = current_.wr_id;
	ex.status = ibv_wc_status(current_.status);
	return 0;
}

void Cq::install_extended_polling()
{
	ex.start_poll = [](ibv_cq_ex *verbs, ibv_poll_cq_attr *attr) {
		if (attr && attr->comp_mask)
			return EINVAL;
		of(verbs).lock_.lock();
		const int error = of(verbs).next_current();
		if (error)
			of(verbs).lock_.unlock();
		return error;
	};
	ex.next_poll = [](ibv_cq_ex *verbs) { return of(verbs).next_current(); };
	ex.end_poll = [](ibv_cq_ex *verbs) { of(verbs).lock_.unlock(); };
	ex.read_opcode = [](ibv_cq_ex *verbs) { return ibv_wc_opcode(of(verbs).current_.opcode); };
	ex.read_vendor_err = [](ibv_cq_ex *verbs) { return of(verbs).current_.vendor_err; };
	ex.read_byte_len = [](ibv_cq_ex *verbs) { return of(verbs).current_.byte_len; };
	ex.read_imm_data = [](ibv_cq_ex *verbs) { return of(verbs).current_.immediate_or_key; };
	ex.read_qp_num = [](ibv_cq_ex *verbs) { return of(verbs).current_.qp_num; };
	ex.read_src_qp = [](ibv_cq_ex *verbs) { return of(verbs).current_.src_qp; };
	ex.read_wc_flags = [](ibv_cq_ex *verbs) { return of(verbs).current_.flags; };
	ex.read_completion_ts = [](ibv_cq_ex *verbs) { return of(verbs).current_.timestamp; };
	// Ethernet has none of these.
	ex.read_slid = [](ibv_cq_ex *) { return u32{0}; };
	ex.read_sl = ex.read_dlid_path_bits = [](ibv_cq_ex *) { return u8{0}; };
}

} // namespace c2::provider

using namespace c2::provider;

ibv_cq *c2_create_cq(ibv_context *context, int entries, ibv_comp_channel *channel, int vector)
{
	return hand_over<ibv_cq>(Cq::create(
		context,
		{.cqe = c2::u32(entries), .channel = channel, .comp_vector = c2::u32(vector)}));
}

ibv_cq_ex *c2_create_cq_ex(ibv_context *context, ibv_cq_init_attr_ex *attr)
{
	return hand_over<ibv_cq_ex>(Cq::create(context, *attr));
}

int c2_resize_cq(ibv_cq *cq, int entries)
{
	return Cq::of(cq).resize(entries);
}

int c2_destroy_cq(ibv_cq *cq)
{
	return destroyed(Cq::of(cq), c2_cmd_destroy_cq(cq));
}

[[gnu::flatten]] int c2_poll_cq(ibv_cq *cq, int count, ibv_wc *array)
{
	return Cq::of(cq).poll(count, array);
}

int c2_req_notify_cq(ibv_cq *cq, int solicited_only)
{
	Cq::of(cq).arm(solicited_only);
	return 0;
}
