/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Address handles. They live in the adapter alone, and the driver's handle is the adapter's.
#pragma once

#include "verbs/pd.h"

namespace c2::driver {

inline Result<u32> create_ah(const Pd &pd, const c2_path &path)
{
	return pd.rnic().commands().create_ah(pd.params(), path);
}

inline Result<c2_path> query_ah(const Rnic &rnic, u32 ah)
{
	return rnic.commands().query_ah(ah);
}

inline void destroy_ah(const Rnic &rnic, u32 ah)
{
	rnic.commands().destroy_ah(ah);
}

} // namespace c2::driver
