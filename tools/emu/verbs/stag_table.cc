// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "verbs/stag_table.h"

#include "verbs/limits.h"

namespace c2::emu {

namespace {

constexpr u32 index_of(u32 stag)
{
	return stag >> StagSequence::key_bits;
}

// The index of `stag` with the key byte of `key`.
constexpr u32 with_key(u32 stag, u32 key)
{
	return (stag & ~StagSequence::key_mask) | (key & StagSequence::key_mask);
}

struct AccessRule {
	u32 memory_flags; // that the region or window must have
	u32 qp_flags;	  // that the QP must have
	Dma direction;
};

// In the order of Access.
constexpr std::array<AccessRule, 6> access_rules = {{
	{memory_flag::local_read, 0, Dma::read},
	{memory_flag::local_write, 0, Dma::write},
	{memory_flag::remote | memory_flag::remote_read, qp_flag::answer_reads, Dma::read},
	{memory_flag::remote | memory_flag::remote_write, qp_flag::write, Dma::write},
	{memory_flag::remote | memory_flag::remote_atomic, qp_flag::atomic, Dma::write},
	{memory_flag::remote_flush, 0, Dma::read},
}};

constexpr const AccessRule &rule_for(Access access)
{
	return access_rules[std::size_t(access)];
}

// So many keys are remembered after their end, to tell a stale key from a wrong one.
constexpr std::size_t max_retired = 4096;

} // namespace

StagTable::StagTable(DmaSpace &dma, const Heap &heap, StagSequence &sequence)
	: dma_(dma), heap_(heap), sequence_(sequence)
{
}

StagTable::Entry *StagTable::at_index(u32 stag) const
{
	const auto found = entries_.find(index_of(stag));
	return found == entries_.end() ? nullptr : found->second.get();
}

StagTable::Entry *StagTable::find(u32 stag) const
{
	Entry *entry = at_index(stag);
	return entry && entry->valid && entry->stag == stag ? entry : nullptr;
}

bool StagTable::is_valid(u32 stag) const
{
	return find(stag);
}

bool StagTable::is_window(u32 stag) const
{
	const Entry *entry = at_index(stag);
	return entry && entry->is_window();
}

Result<StagTable::Entry *> StagTable::create(u32 pd, std::optional<StagKind> kind, u32 max_pages)
{
	auto entry = std::make_unique<Entry>(Entry{.kind = kind, .pd = pd, .max_pages = max_pages});
	u32 &count = entry->is_window() ? window_count_ : region_count_;
	if (count == (entry->is_window() ? limits::windows : limits::regions) ||
	    page_count_ + max_pages > limits::all_pages)
		return refuse(Status::out_of_resources);
	++count;
	page_count_ += max_pages;

	do
		entry->stag = sequence_.next();
	while (at_index(entry->stag));
	auto &place = entries_[index_of(entry->stag)];
	place = std::move(entry);
	return place.get();
}

Result<> StagTable::deallocate(u32 stag)
{
	// The host may have changed the key of all but an ordinary region.
	Entry *entry = at_index(stag);
	if (!entry || (!entry->kind && entry->stag != stag))
		return refuse(Status::bad_stag);
	if (entry->windows)
		return refuse(Status::stag_in_use);
	unbind(*entry);
	if (retired_.size() == max_retired)
		retired_.pop_back();
	retired_.push_front({entry->stag, entry->layout.length, Clock::now()});
	u32 &count = entry->is_window() ? window_count_ : region_count_;
	--count;
	page_count_ -= entry->max_pages;
	entries_.erase(index_of(stag));
	return {};
}

Result<> StagTable::swap(u32 first, u32 second, u32 pd)
{
	Entry *one = find(first);
	Entry *other = find(second);
	if (!one || !other || one->kind || other->kind)
		return refuse(Status::bad_stag);
	if (one->windows || other->windows)
		return refuse(Status::stag_in_use);
	other->pd = std::exchange(one->pd, pd);
	std::swap(one->stag, other->stag);
	std::swap(entries_[index_of(first)], entries_[index_of(second)]);
	return {};
}

Status StagTable::check(const Layout &layout, u32 max_pages) const
{
	if (layout.total_pages > max_pages)
		return Status::page_list_too_long;
	if (layout.length && layout.address + (layout.length - 1) < layout.address)
		return Status::bad_length;
	if (layout.flags & memory_flag::adapter_ram) {
		const bool in_heap = heap_.contains(layout.first_byte_offset, layout.length);
		return in_heap && !layout.total_pages ? Status::ok : Status::bad_address;
	}
	if (!std::has_single_bit(layout.page_size) || layout.page_size < limits::min_page_size ||
	    layout.page_size > u64{1} << 32)
		return Status::bad_page_size;
	if (layout.first_byte_offset >= layout.page_size)
		return Status::bad_first_byte_offset;
	if (layout.length &&
	    !fits(layout.first_byte_offset, layout.length, layout.total_pages * layout.page_size))
		return Status::bad_length;
	return Status::ok;
}

Result<u32> StagTable::register_region(u32 pd, const Layout &layout, u32 max_pages)
{
	if (const Status status = check(layout, max_pages); status != Status::ok)
		return refuse(status);
	return create(pd, {}, layout.total_pages).transform([&](Entry *region) {
		region->layout = layout;
		region->valid = layout.total_pages == 0;
		return region->stag;
	});
}

// The pages' addresses are checked only when they are used.
Result<> StagTable::add_pages(u32 stag, std::span<const Be<u64>> pages)
{
	Entry *region = at_index(stag);
	if (!region || region->kind || region->stag != stag)
		return refuse(Status::bad_stag);
	if (pages.size() > region->max_pages - region->pages.size())
		return refuse(Status::page_list_too_long);
	region->pages.insert(region->pages.end(), pages.begin(), pages.end());
	region->valid = region->pages.size() == region->max_pages;
	return {};
}

Result<> StagTable::add_pages(u32 stag, const extended::PageArray &pages)
{
	Entry *region = at_index(stag);
	if (!region || region->kind || region->stag != stag)
		return refuse(Status::bad_stag);
	if (pages.count > region->max_pages - region->pages.size())
		return refuse(Status::page_list_too_long);
	if (!read_pages(*region, pages))
		return refuse(Status::bad_address);
	region->valid = region->pages.size() == region->max_pages;
	return {};
}

bool StagTable::read_pages(Entry &region, const extended::PageArray &pages)
{
	const std::size_t known = region.pages.size();
	region.pages.resize(known + pages.count);
	const std::span<u64> added = std::span(region.pages).subspan(known);
	if (!dma_.read(pages.address, {reinterpret_cast<u8 *>(added.data()), added.size_bytes()})) {
		region.pages.resize(known);
		return false;
	}
	for (u64 &page : added)
		page = std::bit_cast<Be<u64>>(page);
	return true;
}

Result<u32> StagTable::allocate(u32 pd, StagKind kind, u32 max_pages)
{
	if (kind > StagKind::window_type2)
		return refuse(Status::bad_modifier);
	if (max_pages > (kind == StagKind::fast_region ? limits::fast_region_pages : 0))
		return refuse(Status::page_list_too_long);
	return create(pd, kind, max_pages).transform([](Entry *entry) { return entry->stag; });
}

Status StagTable::fast_register(const Accessor &by, u32 stag, u64 address,
				const FastRegisterOperands &operands, Reason &why)
{
	const auto fail = [&](Status status, const char *reason) {
		why = because(FindingKind::bad_registration,
			      "the key {:#x} cannot be registered: {}", stag, reason);
		return status;
	};
	// A fast registration names bus addresses, which is the right that STag 0 gives.
	if (!by.stag_zero)
		return fail(Status::qp_not_privileged, "only the kernel's QPs may do that");
	Entry *region = at_index(stag);
	if (!region || region->kind != StagKind::fast_region || region->pd != by.pd)
		return fail(Status::bad_stag, "it is not from ib_alloc_mr in the QP's PD");
	if (region->valid)
		return fail(Status::stag_not_invalid, "the region has not been invalidated");

	const Layout layout = {operands.flags & ~memory_flag::adapter_ram,
			       address,
			       operands.length,
			       operands.page_size,
			       address & (operands.page_size - 1),
			       operands.pages.count};
	region->pages.clear();
	if (check(layout, region->max_pages) != Status::ok || !read_pages(*region, operands.pages))
		return fail(Status::bad_work_request, "the page list does not fit the region");
	region->layout = layout;
	region->stag = stag;
	region->valid = true;
	return Status::ok;
}

void StagTable::unbind(Entry &window)
{
	if (window.region)
		--window.region->windows;
	window.region = nullptr;
	window.valid = false;
}

Reason StagTable::check_window(const Accessor &by, const Entry *window,
			       const BindOperands &operands)
{
	const auto fail = [&](const char *reason) {
		return because(FindingKind::bad_bind, "the window of rkey {:#x} {}",
			       u32(operands.window), reason);
	};
	if (!window || !window->is_window())
		return fail("does not exist");
	if (window->kind != operands.kind)
		return fail("is of the other type: ibv_bind_mw is for type 1, and a request for "
			    "type 2");
	if (window->pd != by.pd)
		return fail("belongs to another PD than the QP");
	if (window->kind == StagKind::window_type1)
		return operands.flags & memory_flag::virtual_address
			       ? Reason{}
			       : fail("is of type 1, which cannot be zero-based");
	if (window->valid)
		return fail("is of type 2 and still bound, so it must be invalidated first");
	return operands.length ? Reason{} : fail("is of type 2, which cannot have a length of 0");
}

Reason StagTable::check_bound_range(const Accessor &by, u64 address,
				    const BindOperands &operands) const
{
	const auto fail = [&](std::string_view reason) {
		return because(FindingKind::bad_bind, "the region of lkey {:#x} {}",
			       u32(operands.region), reason);
	};
	const Entry *region = find(operands.region);
	if (!region || region->is_window())
		return fail("does not exist");
	if (region->pd != by.pd)
		return fail("belongs to another PD than the QP");
	const Layout &layout = region->layout;
	if (!(layout.flags & memory_flag::bind))
		return fail("lacks IBV_ACCESS_MW_BIND");
	if (operands.flags & (memory_flag::remote_write | memory_flag::remote_atomic) &&
	    !(layout.flags & memory_flag::local_write))
		return fail(
			"lacks IBV_ACCESS_LOCAL_WRITE, which a window needs that a peer may write");
	if (address < region->base() ||
	    !fits(address - region->base(), operands.length, layout.length))
		return fail(std::format("({} at {:#x}) does not contain the window's {} at {:#x}",
					bytes_text(layout.length), region->base(),
					bytes_text(operands.length), address));
	return {};
}

Status StagTable::bind(const Accessor &by, u32 stag, u64 address, const BindOperands &operands,
		       Reason &why)
{
	Entry *window = at_index(operands.window);
	why = check_window(by, window, operands);
	if (!why && operands.length)
		why = check_bound_range(by, address, operands);
	if (why)
		return Status::bad_window;

	Entry *region = operands.length ? find(operands.region) : nullptr;
	unbind(*window);
	// Only the key byte is the caller's to choose, as on rxe and mlx5.
	window->stag = with_key(window->stag, stag);
	if (!region)
		return Status::ok;
	++region->windows;
	window->region = region;
	window->region_offset = address - region->base();
	window->layout = {.flags = operands.flags, .address = address, .length = operands.length};
	window->qp = by.qp;
	window->valid = true;
	return Status::ok;
}

AccessError StagTable::invalidate(const Accessor &by, u32 stag, bool by_peer)
{
	Entry *entry = at_index(stag);
	if (!entry || (entry->valid && entry->stag != stag))
		return AccessError::bad_stag;
	if (entry->pd != by.pd || ((by_peer || entry->valid) &&
				   entry->kind == StagKind::window_type2 && entry->qp != by.qp))
		return AccessError::foreign_stag;
	if (!entry->kind || entry->kind == StagKind::window_type1 || entry->windows)
		return AccessError::access_denied;
	unbind(*entry);
	entry->invalidator = by_peer ? "by the peer's Send with Invalidate" : "by a local request";
	return AccessError::none;
}

AccessError StagTable::locate(const Accessor &by, const Segment &segment, Access access,
			      Scatter *out)
{
	const AccessRule &rule = rule_for(access);
	if (segment.stag == 0) {
		if (!by.stag_zero || !is_local(access))
			return AccessError::bad_stag;
		if (out && !dma_.locate(segment.address, segment.length, rule.direction, *out))
			return AccessError::out_of_bounds;
		return AccessError::none;
	}

	const Entry *entry = find(segment.stag);
	if (!entry || (entry->is_window() && is_local(access)))
		return AccessError::bad_stag;
	if (entry->pd != by.pd || (entry->kind == StagKind::window_type2 && entry->qp != by.qp))
		return AccessError::foreign_stag;
	if ((entry->layout.flags & rule.memory_flags) != rule.memory_flags)
		return AccessError::access_denied;
	if (segment.length && segment.address + (segment.length - 1) < segment.address)
		return AccessError::wraps;
	const u64 offset = segment.address - entry->base();
	if (segment.address < entry->base() || !fits(offset, segment.length, entry->layout.length))
		return AccessError::out_of_bounds;

	if (out && !gather(entry->region ? *entry->region : *entry, entry->region_offset + offset,
			   segment.length, rule.direction, *out))
		return AccessError::out_of_bounds;
	return AccessError::none;
}

bool StagTable::gather(const Entry &region, u64 offset, u64 length, Dma direction, Scatter &out)
{
	offset += region.layout.first_byte_offset;
	if (region.layout.flags & memory_flag::adapter_ram) {
		out.add(heap_.at(offset), length);
		return true;
	}

	const u64 page_size = region.layout.page_size;
	std::size_t page = offset >> std::countr_zero(page_size);
	for (offset &= page_size - 1; length; offset = 0) {
		const u64 part = smaller(page_size - offset, length);
		if (!dma_.locate(region.pages[page++] + offset, part, direction, out))
			return false;
		length -= part;
	}
	return true;
}

AccessError QpMemory::locate(const Segment &segment, Access access, Scatter *out)
{
	if (rule_for(access).qp_flags & ~allowed_) {
		diagnosis_.blame(qp_lacks_right(access));
		return AccessError::access_denied;
	}
	const AccessError error = table_.locate(accessor_, segment, access, out);
	if (error != AccessError::none) [[unlikely]]
		diagnosis_.blame(table_.explain(accessor_, diagnosis_.owner().process, segment,
						access, error));
	return error;
}

AccessError QpMemory::invalidate(u32 stag, bool by_peer)
{
	const AccessError error = table_.invalidate(accessor_, stag, by_peer);
	if (error != AccessError::none)
		diagnosis_.blame(table_.explain_invalidate(accessor_, stag, by_peer, error));
	return error;
}

} // namespace c2::emu
