/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Standard iWARP: one stream, made by the connection manager, carries the requests of both sides.
#pragma once

#include "transport/common/udp_port.h"
#include "transport/iwarp/acceptor.h"
#include "transport/iwarp/connector.h"
#include "transport/iwarp/recent_requests.h"
#include "transport/iwarp/stream_transport.h"

namespace c2::emu::iwarp {

// What an extended adapter does beyond RFC 5040. A classic adapter does none of it.
struct Extensions {
	// With this port, the adapter takes immediate data and atomics, and asks whether its peer
	// does (extension.md, On the wire).
	UdpPort *inquiry_port = nullptr;
	// Whether a Send that finds no receive waits for Context::receive_timeout before it fails.
	bool waits_for_receives = false;
};

struct ConnectResult {
	Status status;
	Endpoint local;
	Endpoint remote;
	ByteView private_data;
};

class IwarpTransport final : public StreamTransport {
public:
	struct ConnectHandler {
		// `report` is called once, when the QP is in the state that the result leads to.
		std::function<void(const ConnectResult &)> report;
		// Whether `report` is called even if the QP fails or is destroyed first.
		bool reports_abandoned;
	};

	IwarpTransport(QueuePair &qp, Context &context, const Extensions &extensions);

	// Only one of connect() and accept() is called on a transport, and only once.
	void connect(Connector::Options options, ConnectHandler handler);
	Result<> accept(ConnectionRequest request, u32 ord, u32 ird, ByteView private_data);

private:
	Result<Start> start(const WorkRequest &request, u64 tag) override;
	void receive_posted() override;
	bool can_close() const override { return true; }
	void handle_local_error(std::optional<u64> failed_request, Status status) override;
	void disconnect() override;
	Reason explain_wait() override;
	std::vector<Connection> connections() const override;
	void reset_connections() override;

	void request_done(u64 tag) override { qp_.complete_request(tag); }
	bool wait_for_receive() override;
	void rnr_timed_out() override { stream_->receive_timed_out(); }
	FindingKind terminating(Cause cause, Opcode last_frame) override;
	void stream_ended(Stream &stream, const StreamEnd &end) override;
	void explain_end(const StreamEnd &end);
	void check_private_data(std::size_t size, bool in_request);

	void handshake_ended(Connector::Outcome outcome);
	void finish_connect(Connector::Outcome outcome);
	void establish(MpaConnection connection);
	void inquire(const Endpoint &peer);
	void apply_inquiry_answer();

	Extensions extensions_;
	std::unique_ptr<Connector> connector_;
	ConnectHandler connect_handler_{};
	// Whether the peer is an extended c2.
	std::optional<UdpPort::Inquiry> inquiry_;
	// A handshake that has succeeded, while the ready-to-receive message is held back.
	std::optional<Connector::Outcome> delayed_outcome_;
	Timer ready_delay_;
	RecentRequests recent_;
};

} // namespace c2::emu::iwarp
