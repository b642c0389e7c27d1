// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/paired/hazards.h"

namespace c2::emu::paired {

void check_request(QueuePair &qp, const WorkRequest &request)
{
	QpDiagnosis &diagnosis = qp.diagnosis();
	if (qp.state() == QpState::ready_to_receive)
		diagnosis.hazard(because(FindingKind::bad_post,
					 "a {} was posted in RTR, and RoCE sends only in RTS",
					 name_of(request.operation->id)));
	else if (request.operation->has_response() && diagnosis.pairing_attributes &&
		 !diagnosis.pairing_attributes->max_rd_atomic)
		diagnosis.hazard(because(FindingKind::read_depth,
					 "a {} was posted with max_rd_atomic 0, which allows none",
					 name_of(request.operation->id)));
}

void check_pairing(QpDiagnosis &target, const PairingAttributes &requester)
{
	if (!target.pairing_attributes)
		return;
	constexpr u32 psn_mask = 0xffffff;
	const PairingAttributes &own = *target.pairing_attributes;
	if ((own.receive_psn ^ requester.send_psn) & psn_mask)
		target.hazard(because(FindingKind::psn_mismatch,
				      "rq_psn is {:#x} and the peer's sq_psn {:#x}, which must be "
				      "equal on RoCE",
				      u32(own.receive_psn), u32(requester.send_psn)));
	if (own.path_mtu && requester.path_mtu && own.path_mtu != requester.path_mtu)
		target.hazard(
			because(FindingKind::mtu_mismatch,
				"path_mtu is {} and the peer's {}, which must be equal on RoCE",
				u32(own.path_mtu), u32(requester.path_mtu)));
}

void check_incoming_read(QpDiagnosis &target, const PairingAttributes &requester)
{
	if (target.pairing_attributes &&
	    target.pairing_attributes->max_dest_rd_atomic < requester.max_rd_atomic)
		target.hazard(because(FindingKind::responder_resources,
				      "the peer may have {} Reads and atomics outstanding, and "
				      "max_dest_rd_atomic allows {}",
				      requester.max_rd_atomic,
				      target.pairing_attributes->max_dest_rd_atomic));
}

} // namespace c2::emu::paired
