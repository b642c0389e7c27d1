// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The RoCE level: an extended adapter whose port speaks RoCE v2 (extension.md, The RoCE port).
#include "hw/ah_table.h"
#include "hw/extended.h"

namespace c2::driver {
namespace {

static_assert(C2_NO_VLAN == roce::no_vlan);

// A VLAN tag has three bits for the priority, and a service level has four.
constexpr u8 priority_mask = 7;

roce::LinkPath wire_link_path(const c2_path &path)
{
	return {std::bit_cast<MacAddress>(path.source_mac),
		std::bit_cast<MacAddress>(path.destination_mac), path.vlan,
		u8(path.service_level & priority_mask)};
}

u32 wire_roce_mask(u32 mask)
{
	using Modify = roce::QpModify;
	const auto when = [&](u32 verbs_bit, u32 bit) { return mask & verbs_bit ? bit : 0; };
	return when(C2_QP_SQ_PSN, Modify::set_send_psn) |
	       when(C2_QP_RQ_PSN, Modify::set_receive_psn) |
	       when(C2_QP_PATH_MTU, Modify::set_path_mtu);
}

// InfiniBand numbers the MTUs from 1, which is 256 bytes. A QP that has been given none has 0.
u16 mtu_in_bytes(u32 code)
{
	return code ? u16(128 << code) : 0;
}

class RoceCommands final : public ExtendedCommands {
public:
	using ExtendedCommands::ExtendedCommands;

	Result<> open_rnic() override { return open_rnic_with(rnic_flag::roce); }

	Result<> query_capabilities(Capabilities &caps) override
	{
		TRY(ExtendedCommands::query_capabilities(caps));
		caps.gids = roce::max_gids;
		caps.first_counter = first_roce_counter;
		caps.counters = counter_names.size() - first_roce_counter;
		caps.max_ah = smaller(caps.max_ah, AhTable::max_shared_entries);

		// The heap is known from here on.
		TRY(address_handles_.init(device_, memory_, caps.max_ah));
		return discard(
			queue_.call(roce::SetAhTable{.table = address_handles_.window_offset()}));
	}

	Result<> add_gid(u32 index, const c2_gid &gid) override
	{
		return discard(queue_.call_with_retry(
			roce::SetGid{.index = index,
				     .address = address_from(gid.address),
				     .mac = std::bit_cast<MacAddress>(gid.mac),
				     .vlan = gid.vlan,
				     .present = true}));
	}

	void delete_gid(u32 index) override { queue_.release(roce::SetGid{.index = index}); }

	Result<> modify_qp(u32 qp, const c2_qp_attr &attr, u32 mask) override
	{
		roce::QpModify request = {wire_qp_modify(qp, attr, mask)};
		request.mask = request.mask | wire_roce_mask(mask);
		request.link = wire_link_path(attr.path);
		request.send_psn = attr.sq_psn & roce::max_psn;
		request.receive_psn = attr.rq_psn & roce::max_psn;
		request.path_mtu = mtu_in_bytes(attr.path_mtu);
		request.notify_drained = attr.notify_drained;
		return discard(queue_.call(request));
	}

	Result<SequenceNumbers> query_psns(u32 qp) override
	{
		const auto reply = TRY(queue_.call(roce::QpQuery{.qp = qp}));
		return SequenceNumbers{reply.send_psn & roce::max_psn,
				       reply.receive_psn & roce::max_psn};
	}

	Result<> create_xrc_srq(const PdParams &pd, u32 id, const XrcSrqParams &xrc,
				HwSrq &srq) override
	{
		return create_srq_with(roce::XrcSrqCreate{wire_srq_create(pd, id, srq.ring),
							  xrc.number, xrc.domain, xrc.cq},
				       srq);
	}

	Result<u32> create_ah(const PdParams &pd, const c2_path &path) override
	{
		return address_handles_.insert({wire_path(path), wire_link_path(path), pd.id},
					       pd.privileged);
	}

	Result<c2_path> query_ah(u32 ah) override
	{
		const roce::AhEntry entry = address_handles_.read(ah);
		c2_path path = host_path(entry.path);
		__builtin_memcpy(path.source_mac, &entry.link.source, sizeof path.source_mac);
		__builtin_memcpy(path.destination_mac, &entry.link.destination,
				 sizeof path.destination_mac);
		path.vlan = entry.link.vlan;
		path.service_level = entry.link.priority & priority_mask;
		return path;
	}

	void destroy_ah(u32 ah) override { address_handles_.erase(ah); }

private:
	AhTable address_handles_;
};

constexpr Capabilities roce_capabilities()
{
	Capabilities caps = extension_capabilities;
	caps.level_name = "RoCE";
	caps.protocol = C2_PROTOCOL_ROCE_V2;
	caps.kernel_datagrams = true;
	caps.unreliable_connections = true;
	caps.infiniband_states = true;
	caps.xrc = true;
	caps.placement_operations = true;
	// At a speed below that of memcpy(), UCX would copy large messages and never use
	// rendezvous.
	caps.speed_mbps = 100'000;
	caps.ack_delay = 15; // 134 ms
	caps.datagram_overhead = roce::packet_overhead;
	caps.max_message = roce::max_message;
	return caps;
}

} // namespace

constinit const Level roce_level = level_of_extension<RoceCommands>(roce_capabilities());

} // namespace c2::driver
