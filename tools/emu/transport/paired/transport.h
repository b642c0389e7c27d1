/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// A reliable connection between two c2s whose QPs were given each other's GID and number, as on
// InfiniBand (extension.md, On the wire).
//
// Each QP opens a stream of its own and sends its requests there; the responses and
// acknowledgements come back on it. So the two directions are as independent as on RoCE, and a
// responder without a receive can simply stop reading.
#pragma once

#include "transport/common/udp_port.h"
#include "transport/iwarp/stream_transport.h"
#include "transport/paired/connector.h"
#include "transport/paired/port.h"
#include "transport/paired/timeouts.h"
#include "transport/paired/wire.h"

namespace c2::emu::paired {

class PairedTransport final : public iwarp::StreamTransport {
public:
	// The QP's attributes must name its peer.
	PairedTransport(QueuePair &qp, iwarp::Context &context, const Timeouts &timeouts,
			Port &port, UdpPort &udp);
	~PairedTransport() override;

	// Whether the QP is ready, and the request is from its peer.
	bool takes(const IpAddress &source, const PairingRequest &pairing) const;
	// Takes the stream for the peer's requests.
	void accept(iwarp::ConnectionRequest request, const PairingRequest &pairing);

private:
	Result<Start> start(const WorkRequest &request, u64 tag) override;
	void receive_posted() override;
	// On an iWARP port, perftest sends its credits from a QP that it has left ready to receive.
	bool sends_before_rts() const override { return true; }
	void attributes_changed(u32 mask) override;
	void ready_to_send() override;
	void disconnect() override;
	Reason explain_wait() override;
	std::vector<Connection> connections() const override;
	void reset_connections() override;

	void request_done(u64 tag) override;
	bool wait_for_receive() override;
	void rnr_timed_out() override;
	void request_arrived(iwarp::Opcode opcode, u32 length, u32 ordinal) override;
	FindingKind terminating(iwarp::Cause cause, iwarp::Opcode last_frame) override;
	void stream_ended(iwarp::Stream &stream, const iwarp::StreamEnd &end) override;

	std::unique_ptr<iwarp::Stream> open_acknowledged(iwarp::MpaConnection connection);
	void connect();
	void connect_ended(std::optional<iwarp::MpaConnection> connection);
	void outgoing_ended(const iwarp::StreamEnd &end);
	void incoming_ended(const iwarp::StreamEnd &end);
	void drop_incoming();

	std::optional<Duration> retry_time() const;
	void start_retry_timer();
	net::PeerState sample_peer(Duration interval);
	void retries_exceeded();
	Reason explain_silence() const;
	void fail(std::optional<u64> request, Status status);

	const Timeouts &timeouts_;
	Port &port_;

	// The requester, whose stream is `stream_`.
	std::unique_ptr<RetryingConnector> connector_;
	std::optional<u64> awaiting_connection_; // the tag of a blocked request
	// The oldest request that the peer left unanswered when it closed the connection.
	std::optional<u64> unanswered_;
	std::shared_ptr<UdpPort::Peer> peer_;
	u64 peer_times_heard_ = 0; // at the last sample
	net::SilenceTimer retry_timer_;

	// The responder.
	std::unique_ptr<iwarp::Stream> incoming_;
	u8 peer_rnr_retry_ = 0;
	std::optional<PairingAttributes> peer_attributes_; // only with --check
};

} // namespace c2::emu::paired
