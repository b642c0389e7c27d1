/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The one way in which an error travels up.
#pragma once

#include <expected>

#include <c2/types.h>

#include "shim.h"

namespace c2::driver {

template <typename T = void>
using Result = std::expected<T, c2_errno>;

constexpr std::unexpected<c2_errno> fail(c2_errno error)
{
	return std::unexpected(error);
}

// From and to the shim's convention.
inline Result<> result_of(int code)
{
	if (code)
		return fail(c2_errno(-code));
	return {};
}

template <typename T>
int code_of(const Result<T> &result)
{
	return result ? 0 : -int(result.error());
}

// Keeps only whether it succeeded.
template <typename T>
Result<> discard(const Result<T> &result)
{
	if (!result)
		return fail(result.error());
	return {};
}

// Gives the value of a Result, or returns its error from the enclosing function.
#define TRY(expression)                                                                            \
	({                                                                                         \
		auto &&tried_ = (expression);                                                      \
		if (!tried_)                                                                       \
			return fail(tried_.error());                                               \
		*std::move(tried_);                                                                \
	})

} // namespace c2::driver
