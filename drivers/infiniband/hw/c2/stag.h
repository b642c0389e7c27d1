/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// An STag in the adapter, and the ways to register one.
#pragma once

#include "adapter.h"

namespace c2::driver {

class PageBatches;

class Stag {
public:
	// `flags` are memory flags.
	static Result<Stag> register_pinned(Adapter &adapter, u32 pd, const c2_pinned &memory,
					    u32 flags);
	// The pages are of one size. On an extended adapter only.
	static Result<Stag> register_coherent(Adapter &adapter, u32 pd,
					      std::span<const c2_dma> pages, u32 flags);
	static Result<Stag> register_adapter_ram(Adapter &adapter, u32 pd, u32 window_offset,
						 u64 length, u32 flags);
	static Result<Stag> allocate(Adapter &adapter, u32 pd, StagKind kind, u32 max_pages);

	// STag 0, which is never deallocated.
	Stag() = default;
	Stag(Stag &&other) noexcept
		: verbs_(std::exchange(other.verbs_, nullptr)), value_(other.value_)
	{
	}
	Stag &operator=(Stag other) noexcept
	{
		std::swap(verbs_, other.verbs_);
		std::swap(value_, other.value_);
		return *this;
	}
	~Stag();

	u32 value() const { return value_; }
	// Fails only if windows are bound to it. The destructor deals with any other refusal.
	Result<> try_deallocate();
	// Each region gets the other's value.
	Result<> swap_with(Stag &other);

private:
	Stag(VerbsQueue &verbs, u32 value) : verbs_(&verbs), value_(value) {}

	static Result<Stag> register_classic(Adapter &adapter, u32 pd, const c2_pinned &memory,
					     u32 flags);
	static Result<Stag> register_extended(Adapter &adapter, u32 pd, const c2_pinned &memory,
					      u32 flags, PageBatches pages);

	VerbsQueue *verbs_ = nullptr;
	u32 value_ = 0;
};

} // namespace c2::driver
