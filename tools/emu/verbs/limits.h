/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// What the emulated adapter can hold.
#pragma once

#include <c2/extension.h>
#include <c2/pci.h>

namespace c2::emu::limits {

inline constexpr u32 qps = with_kernel_reserve(8192);
inline constexpr u32 cqs = with_kernel_reserve(8192);
inline constexpr u32 srqs = with_kernel_reserve(4096);
inline constexpr u32 pds = with_kernel_reserve(16384);
// The driver keeps these for itself.
inline constexpr u32 regions_per_cq = 2;
inline constexpr u32 regions = with_kernel_reserve(65536) + regions_per_cq * cqs;
inline constexpr u32 windows = 32768;
// What the driver leaves of the table to processes.
inline constexpr u32 address_handles = 31744;
inline constexpr u32 listeners = with_kernel_reserve(4096);
inline constexpr u32 groups = 256;
inline constexpr u32 group_members = 64;
// Connection requests that await the host's answer, on all listeners together.
inline constexpr u32 connection_requests = 8192;
// Any QP can answer this many Reads and atomics at once, whatever IRD it announced.
inline constexpr u32 read_depth = 128;
inline constexpr u32 min_path_mtu = 256;
inline constexpr u32 max_path_mtu = 4096;

inline constexpr u32 classic_work_requests = 512;
inline constexpr u32 classic_cq_depth = 4096;
inline constexpr u32 work_requests = 16384;
inline constexpr u32 cq_depth = 1 << 20;

inline constexpr u32 min_page_size = 1024;
// 64 GiB in pages of 4 KiB, and one more for a region that does not start on a page.
inline constexpr u32 region_pages = (1 << 24) + 1;
inline constexpr u32 fast_region_pages = 512;
inline constexpr u64 all_pages = max_total_pages;
// In the page tables of all on-demand regions, and in one page fault.
inline constexpr u64 on_demand_pages = 1 << 24;
inline constexpr u32 page_fault_pages = 256;

inline constexpr u32 completion_vectors = 8;
inline constexpr u32 vectors = msix_vector::first_completion + completion_vectors;
inline constexpr u32 doorbell_pages = 4096;

} // namespace c2::emu::limits
