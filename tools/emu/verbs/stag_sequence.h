/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The order in which an adapter hands out STags.
#pragma once

#include <c2/types.h>

namespace c2::emu {

// An STag is a 24-bit index above a key byte. The sequence goes through all indices before it
// repeats one, so a freed STag stays invalid for 16 million allocations. Its start depends on the
// MAC alone: adapters differ from each other, and each is the same in every run.
class StagSequence {
public:
	static constexpr unsigned key_bits = 8;
	static constexpr u32 key_mask = 0xff;

	explicit StagSequence(const MacAddress &mac)
	{
		// Fibonacci hashing puts neighbouring MACs far apart.
		u64 hash = 0;
		for (const u8 byte : mac)
			hash = (hash + byte) * 0x9e3779b97f4a7c15;
		index_ = u32(hash >> 40);
	}

	// The key byte is 0.
	u32 next()
	{
		index_ = index_ % last_index + 1;
		return index_ << key_bits;
	}

private:
	// Index 0 is STag 0's, and programs take a key of all ones to mean "none".
	static constexpr u32 last_index = 0xfffffe;

	u32 index_;
};

} // namespace c2::emu
