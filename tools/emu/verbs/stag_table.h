/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Regions and windows, and the checks on every access to them.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <unordered_map>

#include <c2/work.h>

#include "verbs/diagnostics/qp_diagnosis.h"
#include "verbs/dma.h"
#include "verbs/memory.h"
#include "verbs/result.h"
#include "verbs/stag_sequence.h"

namespace c2::emu {

// The part of the adapter's RAM that the host shares out. Regions may lie in it.
struct Heap {
	u32 offset; // by which the host names its first byte
	std::span<u8> bytes;

	bool contains(u64 start, u64 length) const
	{
		return start >= offset && fits(start - offset, length, bytes.size());
	}
	u8 *at(u64 start) const { return bytes.data() + (start - offset); }
};

// The QP or SRQ on whose behalf memory is used.
struct Accessor {
	u32 pd;
	bool stag_zero; // whether it may name bus addresses, with STag 0
	u64 qp;		// a serial number, never reused: a window may outlive the QP that bound it
};

class StagTable {
public:
	struct Layout {
		u32 flags;
		u64 address;
		u64 length;
		u64 page_size;
		u64 first_byte_offset;
		u32 total_pages;
	};

	StagTable(DmaSpace &dma, const Heap &heap, StagSequence &sequence);

	// The region is valid once add_pages() has brought all its pages.
	Result<u32> register_region(u32 pd, const Layout &layout, u32 max_pages);
	Result<> add_pages(u32 stag, std::span<const Be<u64>> pages);
	Result<> add_pages(u32 stag, const extended::PageArray &pages);
	bool is_valid(u32 stag) const;
	bool is_window(u32 stag) const;
	u32 region_count() const { return region_count_; }
	u32 window_count() const { return window_count_; }
	Result<u32> allocate(u32 pd, StagKind kind, u32 max_pages);
	Result<> deallocate(u32 stag);
	Result<> swap(u32 first, u32 second, u32 pd);

	// These two say `why` they fail.
	Status fast_register(const Accessor &by, u32 stag, u64 address,
			     const FastRegisterOperands &operands, Reason &why);
	Status bind(const Accessor &by, u32 stag, u64 address, const BindOperands &operands,
		    Reason &why);
	AccessError invalidate(const Accessor &by, u32 stag, bool by_peer);
	AccessError locate(const Accessor &by, const Segment &segment, Access access, Scatter *out);

	// Why locate() or invalidate() has just failed with `error`.
	Reason explain(const Accessor &by, const Process &user, const Segment &segment,
		       Access access, AccessError error) const;
	Reason explain_invalidate(const Accessor &by, u32 stag, bool by_peer,
				  AccessError error) const;

private:
	struct Retired {
		u32 stag;
		u64 length;
		Clock::time_point time;
	};

	struct Entry {
		std::optional<StagKind> kind; // none for an ordinary region
		u32 stag;
		u32 pd;
		bool valid = false;
		const char *invalidator = nullptr; // how it last became invalid, as a phrase
		Layout layout{};
		// Only for a region.
		u32 max_pages = 0;
		std::vector<u64> pages;
		u32 windows = 0;
		// Only for a window.
		Entry *region = nullptr;
		u64 region_offset = 0;
		u64 qp = 0;

		bool is_window() const { return kind && kind != StagKind::fast_region; }
		const char *noun() const { return is_window() ? "window" : "region"; }
		u64 base() const
		{
			return layout.flags & memory_flag::virtual_address ? layout.address : 0;
		}
	};

	Result<Entry *> create(u32 pd, std::optional<StagKind> kind, u32 max_pages);
	Entry *at_index(u32 stag) const;
	Entry *find(u32 stag) const;
	Status check(const Layout &layout, u32 max_pages) const;
	bool read_pages(Entry &region, const extended::PageArray &pages);
	static void unbind(Entry &window);
	bool gather(const Entry &region, u64 offset, u64 length, Dma direction, Scatter &out);
	static Reason check_window(const Accessor &by, const Entry *window,
				   const BindOperands &operands);
	Reason check_bound_range(const Accessor &by, u64 address,
				 const BindOperands &operands) const;

	Reason explain_unknown(u32 stag, bool local) const;
	static Reason explain_foreign(const Accessor &by, const Entry &entry, bool local);
	static Reason explain_range(const Entry &entry, const std::string &region,
				    const Segment &segment, bool local);

	DmaSpace &dma_;
	Heap heap_;
	StagSequence &sequence_;
	std::unordered_map<u32, std::unique_ptr<Entry>> entries_; // by index
	u32 region_count_ = 0;
	u32 window_count_ = 0;
	u64 page_count_ = 0;
	std::deque<Retired> retired_; // the latest first
};

// The cause for a QP whose flags do not allow a peer's access.
Reason qp_lacks_right(Access access);

// The table as one QP sees it. Each failure leaves its cause with the QP's diagnosis.
class QpMemory final : public Memory {
public:
	static constexpr u32 all_operations =
		qp_flag::write | qp_flag::answer_reads | qp_flag::atomic;

	QpMemory(StagTable &table, const Accessor &accessor, QpDiagnosis &diagnosis)
		: table_(table), accessor_(accessor), diagnosis_(diagnosis)
	{
	}

	const Accessor &accessor() const { return accessor_; }
	void set_accessor(const Accessor &accessor) { accessor_ = accessor; }
	// Which of the peer's operations the QP takes, as QP flags.
	void allow(u32 operations) { allowed_ = operations; }

	AccessError locate(const Segment &segment, Access access, Scatter *out) override;
	AccessError invalidate(u32 stag, bool by_peer) override;

private:
	StagTable &table_;
	Accessor accessor_;
	QpDiagnosis &diagnosis_;
	u32 allowed_ = all_operations;
};

} // namespace c2::emu
