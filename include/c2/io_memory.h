/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The adapter's RAM, as the host reaches it. It is not ordinary memory: on arm64 a misaligned
// access faults, and so may memcpy(). A message is therefore built elsewhere, and copied in by this
// type. Index words are SharedWords, which are aligned by their type.
#pragma once

#include <c2/shared_memory.h>

namespace c2 {

class IoMemory {
public:
	IoMemory() = default;
	explicit IoMemory(void *start) : start_(static_cast<u8 *>(start)) {}

	IoMemory operator+(std::size_t offset) const { return IoMemory(start_ + offset); }

	void write(const void *from, std::size_t size) const
	{
		for_each_access(address(), size, [&]<typename Word>(std::size_t offset, Word word) {
			__builtin_memcpy(&word, static_cast<const u8 *>(from) + offset,
					 sizeof word);
			*reinterpret_cast<volatile Word *>(start_ + offset) = word;
		});
	}

	void read(void *to, std::size_t size) const
	{
		for_each_access(address(), size, [&]<typename Word>(std::size_t offset, Word word) {
			word = *reinterpret_cast<const volatile Word *>(start_ + offset);
			__builtin_memcpy(static_cast<u8 *>(to) + offset, &word, sizeof word);
		});
	}

	template <typename T>
	void write(const T &value) const
	{
		write(&value, sizeof value);
	}

	template <typename T>
	T read() const
	{
		T value;
		read(&value, sizeof value);
		return value;
	}

	// For a SharedWord, or a struct of them. The caller has checked the alignment.
	template <typename Words>
	Words &words() const
	{
		return *reinterpret_cast<Words *>(start_);
	}

	// Cuts a range into naturally aligned words, and calls `access` with each one's offset and
	// a value of its type.
	template <typename Access>
	static constexpr void for_each_access(std::uintptr_t start, std::size_t size,
					      Access &&access)
	{
		std::size_t offset = 0;
		const auto take = [&]<typename Word>(Word word) {
			if (size - offset < sizeof word || (start + offset) % sizeof word)
				return false;
			access(offset, word);
			offset += sizeof word;
			return true;
		};
		// NOLINTNEXTLINE(bugprone-infinite-loop): take() advances the offset.
		while (offset < size) {
			while (take(u64{}))
				;
			// One smaller word either aligns the rest, or is part of the tail.
			if (!take(u32{}) && !take(u16{}))
				take(u8{});
		}
	}

private:
	std::uintptr_t address() const { return reinterpret_cast<std::uintptr_t>(start_); }

	u8 *start_ = nullptr;
};

} // namespace c2
