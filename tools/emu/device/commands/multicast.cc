// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "device/commands/multicast.h"

namespace c2::emu {

Result<> MulticastCommands::serve(const extended::Membership &request)
{
	const QueuePair *qp = queues_.qps().find(request.qp);
	if (!qp)
		return refuse(Status::bad_qp);
	if (!request.attach)
		return groups_.leave(request.group, qp->number());
	if (qp->type() != QpType::datagram)
		return refuse(Status::bad_qp);
	return groups_.join(request.group, qp->number());
}

} // namespace c2::emu
