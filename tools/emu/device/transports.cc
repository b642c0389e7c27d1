// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "device/transports.h"

#include "transport/common/socket_status.h"
#include "transport/datagram/transport.h"
#include "transport/paired/transport.h"
#include "transport/roce/rc_transport.h"
#include "transport/roce/uc_transport.h"
#include "transport/roce/ud_transport.h"

namespace c2::emu {

Result<> Transports::open_extended_ports(const AddressHandleTable &address_handles)
{
	auto udp = UdpPort::open();
	if (!udp)
		return refuse(status_of(udp.error()));
	auto tcp = net::listen(context_.network, {.local = {{}, adapter_port}});
	if (!tcp)
		return refuse(status_of(tcp.error()));

	udp_port_.emplace(context_.loop, context_.network, std::move(*udp));
	datagram_port_.emplace(*udp_port_, address_handles, groups_, context_.counters, strays_);
	paired_port_.emplace(context_, std::move(*tcp), strays_);
	iwarp_extensions_ = {.inquiry_port = &*udp_port_, .waits_for_receives = true};
	return {};
}

iwarp::IwarpTransport &Transports::attach_iwarp(QueuePair &qp)
{
	return qp.attach<iwarp::IwarpTransport>(context_, iwarp_extensions_);
}

bool Transports::carries(QpType type) const
{
	return type <= (roce_port_ ? QpType::xrc_target : QpType::datagram);
}

void Transports::set_link_mtu(u32 mtu)
{
	if (roce_port_)
		roce_port_->transmitter().set_link_mtu(mtu);
	else
		datagram_port_->set_link_mtu(mtu);
}

void Transports::attach_for_rtr(QueuePair &qp)
{
	switch (qp.type()) {
	case QpType::connected:
		if (roce_port_)
			qp.attach<roce::RcTransport>(*roce_port_);
		else
			qp.attach<paired::PairedTransport>(context_, paired_timeouts_,
							   *paired_port_, *udp_port_);
		break;
	case QpType::datagram:
		if (roce_port_)
			qp.attach<roce::UdTransport>(*roce_port_);
		else
			qp.attach<datagram::DatagramTransport>(context_.loop, *datagram_port_);
		break;
	case QpType::unreliable:
		qp.attach<roce::UcTransport>(*roce_port_);
		break;
	case QpType::xrc_initiator:
	case QpType::xrc_target:
		qp.attach<roce::RcTransport>(*roce_port_);
		break;
	}
}

void Transports::forget(const QueuePair &qp)
{
	if (qp.type() == QpType::datagram)
		groups_.leave_all(qp.number());
}

} // namespace c2::emu
