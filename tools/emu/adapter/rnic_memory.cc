// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The requests on regions and windows.
#include "adapter/rnic.h"

#include "base/log.h"

namespace c2::emu {
namespace {

constexpr u32 classic_memory_flags = 0xff;

Answer<std::span<const Be<u64>>> page_list(ByteView tail, u32 count)
{
	if (count > tail.size() / sizeof(u64))
		return std::unexpected(Status::page_list_too_long);
	return std::span(reinterpret_cast<const Be<u64> *>(tail.data()), count);
}

// Registers a region with its first pages, or not at all.
template <typename Pages>
Answer<u32> register_with(StagTable &stags, u32 pd, const StagTable::Layout &layout, u32 max_pages,
			  const Pages &pages)
{
	const auto stag = stags.register_region(pd, layout, max_pages);
	if (!stag)
		return stag;
	const auto added = stags.add_pages(*stag, pages);
	if (!added)
		std::ignore = stags.deallocate(*stag);
	return added.transform([&] { return *stag; });
}

extended::StagReply stag_reply(u32 stag)
{
	return {.stag = stag};
}

} // namespace

Answer<request::MrRegister::Reply> Rnic::serve(const request::MrRegister &request, ByteView pages)
{
	if (request.flags & ~classic_memory_flags || request.key) {
		log("refused memory flags {:#x} with key {}", u16(request.flags), request.key);
		return std::unexpected(Status::bad_modifier);
	}
	if (bool(request.flags & memory_flag::list_ends) !=
	    (request.page_count == request.total_pages))
		return std::unexpected(Status::bad_length);

	const StagTable::Layout layout = {
		request.flags,	   request.address,	      request.length,
		request.page_size, request.first_byte_offset, request.total_pages};
	return page_list(pages, request.page_count)
		.and_then([&](auto list) {
			return register_with(services_.stags, request.pd, layout, classic_max_pages,
					     list);
		})
		.transform([&](u32 stag) {
			return request::MrRegister::Reply{.pages_allocated = request.total_pages,
							  .stag = stag};
		});
}

Answer<> Rnic::serve(const request::PageList &request, ByteView pages)
{
	const auto added = page_list(pages, request.page_count).and_then([&](auto list) {
		return services_.stags.add_pages(request.stag, list);
	});
	// This also reports an earlier message that failed unanswered.
	if (added && request.flags & memory_flag::list_ends &&
	    !services_.stags.is_valid(request.stag))
		return std::unexpected(Status::bad_length);
	return added;
}

Answer<> Rnic::serve(const request::StagDeallocate &request)
{
	return services_.stags.deallocate(request.stag);
}

Answer<extended::StagReply> Rnic::serve(const extended::MrRegister &request)
{
	const StagTable::Layout layout = {
		request.flags,	   request.address,	      request.length,
		request.page_size, request.first_byte_offset, request.total_pages};
	return register_with(services_.stags, request.pd, layout, limits::region_pages,
			     request.pages)
		.transform(stag_reply);
}

Answer<> Rnic::serve(const extended::SwapStags &request)
{
	return services_.stags.swap(request.first, request.second);
}

Answer<> Rnic::serve(const extended::MorePages &request)
{
	return services_.stags.add_pages(request.stag, request.pages);
}

Answer<extended::StagReply> Rnic::serve(const extended::StagAllocate &request)
{
	return services_.stags.allocate(request.pd, request.kind, request.max_pages)
		.transform(stag_reply);
}

} // namespace c2::emu
