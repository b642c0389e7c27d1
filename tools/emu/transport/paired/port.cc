// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/paired/port.h"

#include "transport/paired/transport.h"

namespace c2::emu::paired {

Port::Port(iwarp::Context &context, net::ListeningSocket socket)
	: acceptor_(context, std::move(socket), {mpa_revision, context.crc},
		    [this](iwarp::ConnectionRequest request) { dispatch(std::move(request)); })
{
}

void Port::dispatch(iwarp::ConnectionRequest request)
{
	const auto pairing = from_bytes<PairingRequest>(request.private_data());
	const auto entry = transports_.find(pairing.destination_qp);
	if (entry != transports_.end() && pairing.magic == PairingRequest::expected_magic)
		entry->second->accept(std::move(request), pairing);
	else
		std::move(request).reject();
}

} // namespace c2::emu::paired
