/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The TCP port on which an adapter takes the connections of all its paired QPs.
#pragma once

#include <unordered_map>

#include "transport/iwarp/acceptor.h"
#include "verbs/strays.h"

namespace c2::emu::paired {

class PairedTransport;

class Port : Pinned {
public:
	Port(iwarp::Context &context, net::ListeningSocket socket, Strays &strays);

	// Each transport registers itself under its QP's number, for as long as it exists.
	void add(u32 qp, PairedTransport &transport) { transports_[qp] = &transport; }
	void remove(u32 qp) { transports_.erase(qp); }

private:
	void dispatch(iwarp::ConnectionRequest request);

	Strays &strays_;
	iwarp::Acceptor acceptor_;
	std::unordered_map<u32, PairedTransport *> transports_;
};

} // namespace c2::emu::paired
