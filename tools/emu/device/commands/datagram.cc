// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "device/commands/datagram.h"

namespace c2::emu {

Result<extended::AhCreate::Reply> DatagramCommands::serve(const extended::AhCreate &request)
{
	return address_handles_.create({request.pd, request.path}).transform([](u32 handle) {
		return extended::AhCreate::Reply{.ah = handle};
	});
}

Result<extended::AhQuery::Reply> DatagramCommands::serve(const extended::AhQuery &request)
{
	const AddressHandle *address = address_handles_.find(request.ah);
	if (!address)
		return refuse(Status::bad_address_handle);
	return extended::AhQuery::Reply{.path = address->path};
}

Result<> DatagramCommands::serve(const extended::AhDestroy &request)
{
	return address_handles_.destroy(request.object);
}

Result<> DatagramCommands::serve(const extended::Membership &request)
{
	const QueuePair *qp = queues_.qps().find(request.qp);
	if (!qp)
		return refuse(Status::bad_qp);
	datagram::Port &port = transports_.datagram_port();
	if (!request.attach)
		return port.leave(request.group, qp->number());
	if (qp->type() != QpType::datagram)
		return refuse(Status::bad_qp);
	return port.join(request.group, qp->number());
}

} // namespace c2::emu
