/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#pragma once

#include <cstring>
#include <span>
#include <sys/uio.h>
#include <vector>

#include <c2/types.h>

namespace c2::emu {

using ByteView = std::span<const u8>;

template <typename T>
ByteView bytes_of(const T &object)
{
	static_assert(std::is_trivially_copyable_v<T>);
	return {reinterpret_cast<const u8 *>(&object), sizeof object};
}

// Bytes that are missing read as zero.
template <typename T>
T from_bytes(ByteView bytes)
{
	static_assert(std::is_trivially_copyable_v<T>);
	Bytes<sizeof(T)> whole{};
	if (!bytes.empty())
		std::memcpy(whole.data(), bytes.data(), smaller(bytes.size(), sizeof(T)));
	return std::bit_cast<T>(whole);
}

inline void append(std::vector<u8> &to, ByteView bytes)
{
	to.insert(to.end(), bytes.begin(), bytes.end());
}

// Pieces of memory for one transfer. Guest memory can vanish, so a Scatter never outlives the event
// in which it was filled.
class Scatter {
public:
	void clear() { pieces_.clear(); }
	std::size_t count() const { return pieces_.size(); }
	iovec *pieces() { return pieces_.data(); }

	void add(const void *start, std::size_t length)
	{
		if (!length)
			return;
		if (!pieces_.empty() &&
		    static_cast<u8 *>(pieces_.back().iov_base) + pieces_.back().iov_len == start)
			pieces_.back().iov_len += length;
		else
			pieces_.push_back({const_cast<void *>(start), length});
	}

	void add(const Scatter &other)
	{
		for (const iovec &piece : other.pieces_)
			add(piece.iov_base, piece.iov_len);
	}

	// Programs poll on a message's last byte, so it is written last.
	void fill(const u8 *from) const
	{
		for (const iovec &piece : pieces_) {
			auto *to = static_cast<u8 *>(piece.iov_base);
			const std::size_t last = piece.iov_len - 1;
			std::memcpy(to, from, last);
			__atomic_store_n(to + last, from[last], __ATOMIC_RELEASE);
			from += piece.iov_len;
		}
	}

	void copy_out(u8 *to, std::size_t skip, std::size_t length) const
	{
		for (const iovec &piece : pieces_) {
			const std::size_t skipped = smaller(skip, piece.iov_len);
			const std::size_t part = smaller(piece.iov_len - skipped, length);
			std::memcpy(to, static_cast<u8 *>(piece.iov_base) + skipped, part);
			to += part;
			skip -= skipped;
			length -= part;
			if (!length)
				return;
		}
	}

private:
	std::vector<iovec> pieces_;
};

} // namespace c2::emu
