// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/paired/port.h"

#include "transport/paired/transport.h"

namespace c2::emu::paired {

Port::Port(iwarp::Context &context, net::ListeningSocket socket, Strays &strays)
	: strays_(strays),
	  acceptor_(context, std::move(socket), {mpa_revision, context.crc},
		    [this](iwarp::ConnectionRequest request) { dispatch(std::move(request)); })
{
}

void Port::dispatch(iwarp::ConnectionRequest request)
{
	const auto pairing = from_bytes<PairingRequest>(request.private_data());
	const auto entry = transports_.find(pairing.destination_qp);
	const bool is_pairing = pairing.magic == PairingRequest::expected_magic;
	const IpAddress source = request.remote().address;
	if (is_pairing && entry != transports_.end() && entry->second->takes(source, pairing)) {
		entry->second->accept(std::move(request), pairing);
		return;
	}
	if (is_pairing)
		strays_.pairing(flow_to(source, request.local().address, pairing.destination_qp),
				pairing.source_qp);
	std::move(request).reject();
}

} // namespace c2::emu::paired
