/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Integers whose byte order is part of their type. They have no alignment, so a struct made of
// them has exactly the layout that it spells out.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

namespace c2 {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;

template <typename T, std::endian order>
class [[gnu::packed]] Ordered {
public:
	Ordered() = default;
	constexpr Ordered(T value) : raw_(convert(value)) {}
	constexpr operator T() const { return convert(raw_); }

private:
	static constexpr T convert(T value)
	{
		if constexpr (order == std::endian::native)
			return value;
		else if constexpr (std::is_enum_v<T>)
			return T{std::byteswap(std::to_underlying(value))};
		else
			return std::byteswap(value);
	}

	T raw_;
};

template <typename T>
using Be = Ordered<T, std::endian::big>;
template <typename T>
using Le = Ordered<T, std::endian::little>;
// A value that only its maker interprets. The other side returns its bytes unchanged.
template <typename T>
using Opaque = Ordered<T, std::endian::native>;

template <std::size_t size>
using Bytes = std::array<u8, size>;
using MacAddress = Bytes<6>;

template <typename T>
constexpr T round_up(T value, std::type_identity_t<T> unit)
{
	return (value + unit - 1) / unit * unit;
}

template <typename T>
constexpr T smaller(T a, std::type_identity_t<T> b)
{
	return a < b ? a : b;
}

template <typename T>
constexpr T larger(T a, std::type_identity_t<T> b)
{
	return a < b ? b : a;
}

// Whether [start, start + length) lies within [0, size), whatever might overflow.
constexpr bool fits(u64 start, u64 length, u64 size)
{
	return start <= size && length <= size - start;
}

} // namespace c2
