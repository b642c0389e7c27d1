// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "stag.h"

namespace c2::driver {

// Takes a region's pages a batch at a time, from a process's memory or from the driver's own.
class PageBatches {
public:
	explicit PageBatches(const c2_pinned &memory)
		: pinned_(memory.pages), left_(memory.page_count)
	{
	}
	explicit PageBatches(std::span<const c2_dma> pages)
		: coherent_(pages.data()), left_(pages.size())
	{
	}

	bool done() const { return left_ == 0; }

	u32 fill(Be<u64> *batch, u32 room)
	{
		const u32 count = u32(smaller<u64>(left_, room));
		for (Be<u64> &page : std::span(batch, count))
			page = coherent_ ? coherent_++->bus : c2_next_page(pinned_);
		left_ -= count;
		return count;
	}

private:
	c2_page_source *pinned_ = nullptr;
	const c2_dma *coherent_ = nullptr;
	u64 left_;
};

Result<Stag> Stag::register_pinned(Adapter &adapter, u32 pd, const c2_pinned &memory, u32 flags)
{
	if (memory.page_count > adapter.max_region_pages())
		return fail(C2_EINVAL);
	return adapter.extended()
		       ? register_extended(adapter, pd, memory, flags, PageBatches(memory))
		       : register_classic(adapter, pd, memory, flags);
}

Result<Stag> Stag::register_coherent(Adapter &adapter, u32 pd, std::span<const c2_dma> pages,
				     u32 flags)
{
	const u64 page_size = pages.front().size;
	const c2_pinned shape = {.length = pages.size() * page_size,
				 .page_size = page_size,
				 .page_count = pages.size()};
	return register_extended(adapter, pd, shape, flags, PageBatches(pages));
}

// The list travels in the requests themselves.
Result<Stag> Stag::register_classic(Adapter &adapter, u32 pd, const c2_pinned &memory, u32 flags)
{
	VerbsQueue &verbs = adapter.verbs;
	std::array<Be<u64>, max_message_size / sizeof(u64)> batch;
	PageBatches pages(memory);
	const auto fill = [&](u32 room) {
		return pages.fill(batch.data(), smaller<u32>(room / sizeof(u64), batch.size()));
	};
	const auto tail = [&](u32 count) {
		return VerbsQueue::Tail(reinterpret_cast<const u8 *>(batch.data()),
					count * sizeof(u64));
	};

	u32 count = fill(verbs.room_after<request::MrRegister>());
	const request::MrRegister first = {
		.address = memory.address,
		.flags = u16(flags | (pages.done() ? memory_flag::list_ends : 0)),
		.pd = pd,
		.total_pages = u32(memory.page_count),
		.page_size = u32(memory.page_size),
		.first_byte_offset = u32(memory.first_byte_offset),
		.length = u32(memory.length),
		.page_count = count};
	Stag stag(verbs, TRY(verbs.call(first, tail(count))).stag);

	while (!pages.done()) {
		count = fill(verbs.room_after<request::PageList>());
		request::PageList more = {.stag = stag.value(), .page_count = count};
		if (pages.done()) {
			more.flags = memory_flag::list_ends;
			TRY(verbs.call(more, tail(count)));
		} else {
			TRY(verbs.post(more, tail(count)));
		}
	}
	return stag;
}

// The adapter fetches the list.
Result<Stag> Stag::register_extended(Adapter &adapter, u32 pd, const c2_pinned &memory, u32 flags,
				     PageBatches pages)
{
	constexpr u32 largest_batch = 2048;
	VerbsQueue &verbs = adapter.verbs;
	const u32 room = u32(smaller<u64>(larger(memory.page_count, 1), largest_batch));
	const auto batch = TRY(DmaBuffer::allocate(adapter.host(), room * sizeof(u64)));
	const auto fill = [&] {
		return extended::PageArray{batch.bus(), pages.fill(batch.as<Be<u64>>(), room)};
	};

	const extended::MrRegister first = {.pd = pd,
					    .address = memory.address,
					    .length = memory.length,
					    .page_size = memory.page_size,
					    .first_byte_offset = memory.first_byte_offset,
					    .flags = flags,
					    .total_pages = u32(memory.page_count),
					    .pages = fill()};
	Stag stag(verbs, TRY(verbs.call(first)).stag);
	while (!pages.done())
		TRY(verbs.call(extended::MorePages{.stag = stag.value(), .pages = fill()}));
	return stag;
}

Result<Stag> Stag::register_adapter_ram(Adapter &adapter, u32 pd, u32 window_offset, u64 length,
					u32 flags)
{
	const extended::MrRegister request = {.pd = pd,
					      .length = length,
					      .first_byte_offset = window_offset,
					      .flags = flags | memory_flag::adapter_ram};
	return Stag(adapter.verbs, TRY(adapter.verbs.call(request)).stag);
}

Result<Stag> Stag::allocate(Adapter &adapter, u32 pd, StagKind kind, u32 max_pages)
{
	if (!adapter.extended())
		return fail(C2_EOPNOTSUPP);
	const extended::StagAllocate request = {.pd = pd, .max_pages = max_pages, .kind = kind};
	return Stag(adapter.verbs, TRY(adapter.verbs.call(request)).stag);
}

Result<> Stag::swap_with(Stag &other)
{
	TRY(verbs_->call(extended::SwapStags{.first = value_, .second = other.value_}));
	std::swap(value_, other.value_);
	return {};
}

Stag::~Stag()
{
	if (verbs_)
		verbs_->release(request::StagDeallocate{.stag = value_});
}

Result<> Stag::try_deallocate()
{
	if (!verbs_)
		return {};
	const auto reply = verbs_->call_with_retry(request::StagDeallocate{.stag = value_});
	if (reply)
		verbs_ = nullptr;
	else if (reply.error() == C2_EBUSY)
		return fail(C2_EBUSY);
	return {};
}

} // namespace c2::driver
