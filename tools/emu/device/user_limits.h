/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The limits that --limit can lower, so that a program can be tried on a smaller adapter. The
// adapter advertises them, and the driver holds programs to them.
#pragma once

#include <expected>
#include <string>

#include <c2/extension.h>

#include "verbs/limits.h"

namespace c2::emu {

constexpr u32 for_processes(u32 total)
{
	return total - kernel_reserve_of(total);
}

// The names are those of libibverbs.
struct UserLimits {
	u32 max_sge = c2::max_sge;
	u32 max_inline_data = c2::max_inline_data;
	u32 max_qp_wr = limits::work_requests;
	u32 max_cqe = limits::cq_depth;
	u32 max_qp_rd_atom = limits::read_depth;
	u32 max_qp = for_processes(limits::qps);
	u32 max_cq = for_processes(limits::cqs);
	u32 max_pd = for_processes(limits::pds);
	u32 max_mr = for_processes(limits::regions - limits::regions_per_cq * limits::cqs);
	u32 max_mw = limits::windows;
	u32 max_srq = for_processes(limits::srqs);
	u32 max_ah = limits::address_handles;
	u32 atomics = 1;

	// Takes NAME=VALUE, or says what is wrong with it.
	std::expected<void, std::string> lower(std::string_view setting);
};

} // namespace c2::emu
