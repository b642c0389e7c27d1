// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "device/commands/query.h"

#include <algorithm>

#include "device/queue_formats.h"

namespace c2::emu {

void QueryCommands::advertise_extended_objects()
{
	max_windows_ = limits::windows;
	max_srqs_ = limits::srqs;
}

Result<request::RnicQuery::Reply> QueryCommands::serve(const request::RnicQuery &) const
{
	request::RnicQuery::Reply reply = {.context = rnic_context_,
					   .vendor = pci_vendor,
					   .part = pci_device,
					   .hardware_version = 1,
					   .firmware_major = 1,
					   .max_qps = limits::qps,
					   .max_work_requests = limits::classic_work_requests,
					   .max_send_sges = classic_max_sge,
					   .max_rdma_sges = classic_max_sge,
					   .max_cqs = limits::cqs,
					   .max_cq_depth = limits::classic_cq_depth,
					   .max_cq_handlers = 1,
					   .max_mrs = limits::regions,
					   .max_pages = classic_max_pages,
					   .max_pds = limits::pds,
					   .max_ird = limits::qps * limits::read_depth,
					   .max_ord = limits::qps * limits::read_depth,
					   .max_qp_ird = limits::read_depth,
					   .max_qp_ord = limits::read_depth,
					   .flags = rnic_flag::privileged,
					   .max_windows = max_windows_,
					   .min_page_size = limits::min_page_size,
					   .max_page_size = 1U << 31,
					   .max_srqs = max_srqs_,
					   .page_size = AdapterRam::page_size};
	std::ranges::copy("c2emu", reply.build.begin());
	return reply;
}

Result<extended::Query::Reply> QueryCommands::serve(const extended::Query &) const
{
	return extended::Query::Reply{.features = feature::base | feature::srq_resize,
				      .heap = layout::heap,
				      .heap_size = u32(ram_.heap().bytes.size()),
				      .doorbell_pages = limits::doorbell_pages,
				      .clock_khz = adapter_clock_khz,
				      .max_cq_depth = limits::cq_depth,
				      .max_work_requests = limits::work_requests,
				      .max_region_pages = limits::region_pages,
				      .max_fast_pages = limits::fast_region_pages,
				      .max_address_handles = limits::address_handles,
				      .max_groups = limits::groups,
				      .max_group_members = limits::group_members,
				      .link_up = network_.link_up()};
}

Result<extended::ReadCounters::Reply> QueryCommands::serve(const extended::ReadCounters &) const
{
	extended::ReadCounters::Reply reply = {};
	std::ranges::copy(counters_.values(), reply.values.begin());
	return reply;
}

} // namespace c2::emu
