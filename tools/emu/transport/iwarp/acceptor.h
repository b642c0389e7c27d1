/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The passive side of a connection's set-up (RFC 5044, section 7.1).
#pragma once

#include "transport/iwarp/mpa.h"

namespace c2::emu::iwarp {

// A connection whose MPA request awaits an answer. Destroying it closes the connection.
class ConnectionRequest {
public:
	ConnectionRequest(Context &context, net::Connection connection, MpaFrame request, bool crc)
		: context_(&context), connection_(std::move(connection)),
		  request_(std::move(request)), crc_(crc || request_.crc || request_.revision == 0)
	{
	}

	const Endpoint &local() const { return connection_.local; }
	const Endpoint &remote() const { return connection_.remote; }
	ByteView private_data() const { return request_.private_data; }
	// This side's ORD and IRD, as the initiator proposes them.
	u8 ord() const;
	u8 ird() const;
	// Whether the initiator has closed the TCP connection meanwhile.
	bool abandoned() const;

	// Empty if the initiator has gone.
	std::optional<MpaConnection> accept(u32 ord, u32 ird, ByteView private_data) &&;
	void reject(ByteView private_data = {}) &&;

private:
	MpaFrame reply(ByteView private_data) const;

	Context *context_;
	net::Connection connection_;
	MpaFrame request_;
	bool crc_;
};

// Takes TCP connections from a listening socket, and reads their MPA requests.
class Acceptor : Pinned {
public:
	struct Options {
		u8 highest_revision;
		bool crc;
	};

	Acceptor(Context &context, net::ListeningSocket socket, Options options,
		 std::function<void(ConnectionRequest)> on_request);
	~Acceptor();

private:
	class MpaHandshake;

	void accept();
	void handshake_ended(MpaHandshake &handshake, net::Connection connection,
			     std::optional<MpaFrame> request);

	Context &context_;
	net::ListeningSocket socket_;
	Options options_;
	std::function<void(ConnectionRequest)> on_request_;
	std::map<MpaHandshake *, std::unique_ptr<MpaHandshake>> handshakes_;
	Watch watch_;
	Timer pause_;
};

} // namespace c2::emu::iwarp
