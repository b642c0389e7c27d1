// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The random choices of one thread.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>

namespace verbs::random {

class Dice {
public:
	Dice(uint32_t seed, uint32_t process, uint32_t thread)
	{
		std::seed_seq sequence{seed, process, thread};
		engine_.seed(sequence);
	}

	uint32_t below(uint64_t bound) { return static_cast<uint32_t>(engine_() % bound); }
	bool one_in(uint32_t times) { return below(times) == 0; }

	template <typename T>
	T one_of(std::initializer_list<T> choices)
	{
		return choices.begin()[below(choices.size())];
	}

	// Mostly returns the sound value, and otherwise one that is likely to be invalid.
	uint32_t mostly(uint32_t sound)
	{
		if (!one_in(16))
			return sound;
		return one_of({0U, sound + 1, sound ^ 1U << below(32), 0x7fffffffU, ~0U,
			       static_cast<uint32_t>(engine_())});
	}

private:
	std::mt19937_64 engine_;
};

} // namespace verbs::random
