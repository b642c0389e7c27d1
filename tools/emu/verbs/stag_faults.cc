// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Why a key has been refused, in words. Only a failure comes here.
#include "verbs/stag_table.h"

namespace c2::emu {
namespace {

using enum FindingKind;

struct Right {
	const char *region_flag;
	const char *operations;
};

// In the order of Access.
constexpr std::array<Right, 6> rights = {{
	{"the right to be read", ""},
	{"IBV_ACCESS_LOCAL_WRITE", ""},
	{"IBV_ACCESS_REMOTE_READ", "Reads"},
	{"IBV_ACCESS_REMOTE_WRITE", "Writes"},
	{"IBV_ACCESS_REMOTE_ATOMIC", "atomics"},
	{"IBV_ACCESS_FLUSH_GLOBAL", "Flushes"},
}};

std::string time_since(Clock::time_point time)
{
	const std::chrono::duration<double> age = Clock::now() - time;
	return age.count() < 1 ? std::format("{:.1f} ms", 1000 * age.count())
			       : std::format("{:.1f} s", age.count());
}

std::string key_text(u32 stag, bool local)
{
	return std::format("{} {:#x}", local ? "lkey" : "rkey", stag);
}

} // namespace

Reason qp_lacks_right(Access access)
{
	const Right &right = rights[std::size_t(access)];
	return because(qp_access, "the QP takes no {}: its qp_access_flags lack {}",
		       right.operations, right.region_flag);
}

Reason StagTable::explain_unknown(u32 stag, bool local) const
{
	const FindingKind stale = local ? stale_lkey : stale_rkey;
	const std::string key = key_text(stag, local);
	const Entry *entry = at_index(stag);
	if (entry && entry->kind && entry->valid && entry->stag != stag)
		return because(stale, "{} is not the {}'s present key, which is {:#x}", key,
			       entry->noun(), entry->stag);
	if (entry && entry->kind && !entry->valid)
		return entry->invalidator
			       ? because(stale, "{} has been invalidated, {}", key,
					 entry->invalidator)
			       : because(stale, "{} names a {} that is not {}", key, entry->noun(),
					 entry->is_window() ? "bound" : "registered yet");
	for (const Retired &retired : retired_)
		if (stag && retired.stag == stag)
			return because(stale, "{} ({}) was deregistered {} before", key,
				       bytes_text(retired.length), time_since(retired.time));

	const FindingKind bad = local ? bad_lkey : bad_rkey;
	if (find(stag))
		return because(bad, "{} is the key of a window, which only a peer can use", key);
	if (find(std::byteswap(stag)))
		return because(bad,
			       "{} names no region, but has the bytes of {:#x} in reverse order",
			       key, std::byteswap(stag));
	return because(bad, "{} names no region of this adapter", key);
}

Reason StagTable::explain_foreign(const Accessor &by, const Entry &entry, bool local)
{
	const std::string key = key_text(entry.stag, local);
	if (entry.pd == by.pd)
		return because(rkey_wrong_qp, "{} is a type 2 window that another QP has bound",
			       key);
	return because(local ? lkey_wrong_pd : rkey_wrong_pd,
		       "the {} of {} belongs to PD {}, and the QP to PD {}", entry.noun(), key,
		       entry.pd, by.pd);
}

Reason StagTable::explain(const Accessor &by, const Process &user, const Segment &segment,
			  Access access, AccessError error) const
{
	const bool local = is_local(access);
	if (!segment.stag && error == AccessError::out_of_bounds)
		return because(bad_dma, "the {} at bus address {:#x} are not mapped for DMA",
			       bytes_text(segment.length), segment.address);
	const Entry *entry = find(segment.stag);
	if (!entry || error == AccessError::bad_stag)
		return explain_unknown(segment.stag, local);
	if (error == AccessError::foreign_stag)
		return explain_foreign(by, *entry, local);

	// The region is in the user's PD, and so is that process's.
	const std::string region =
		std::format("the {} of {} ({}, {} by {})", entry->noun(),
			    key_text(segment.stag, local), bytes_text(entry->layout.length),
			    entry->is_window() ? "bound" : "registered", text_of(user));
	if (error == AccessError::access_denied)
		return because(local ? local_access : region_access, "{} lacks {}", region,
			       rights[std::size_t(access)].region_flag);
	return explain_range(*entry, region, segment, local);
}

Reason StagTable::explain_range(const Entry &entry, const std::string &region,
				const Segment &segment, bool local)
{
	const FindingKind kind = local ? local_bounds : remote_bounds;
	const u64 length = entry.layout.length;
	const u64 offset = segment.address - entry.base();
	if (segment.address >= entry.base() && fits(offset, segment.length, length))
		return because(bad_dma, "the pages of {} are not mapped for DMA", region);
	if (segment.address >= entry.base() && offset <= length)
		return because(kind, "the range ends {} past {}",
			       bytes_text(offset + segment.length - length), region);
	if (segment.address < entry.base() && -offset <= segment.length)
		return because(kind, "the range starts {} before {}", bytes_text(-offset), region);

	const char *hint = segment.address < length ? "; it looks like an offset"
			   : std::byteswap(segment.address) - entry.base() < length
				   ? "; it has its bytes in reverse order"
			   : segment.address - u32(entry.base()) < length
				   ? "; it looks cut to 32 bits"
				   : "";
	return because(kind, "the address {:#x} lies outside {}, which starts at {:#x}{}",
		       segment.address, region, entry.base(), hint);
}

Reason StagTable::explain_invalidate(const Accessor &by, u32 stag, bool by_peer,
				     AccessError error) const
{
	const Entry *entry = at_index(stag);
	const std::string reason =
		!entry || error == AccessError::bad_stag ? explain_unknown(stag, !by_peer).text
		: error == AccessError::foreign_stag ? explain_foreign(by, *entry, !by_peer).text
		: !entry->kind ? "it is that of an ordinary region, and not of a type 2 window"
		: entry->is_window() ? "it is that of a type 1 window, which only a bind ends"
				     : "windows are bound to its region";
	return because(bad_invalidate, "the key {:#x} cannot be invalidated: {}", stag, reason);
}

} // namespace c2::emu
