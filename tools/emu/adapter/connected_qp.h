/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// A reliable QP. It is connected in one of two ways: by the connection manager, which gives one
// standard iWARP stream; or by GID ("paired"), which gives a stream each way.
#pragma once

#include "adapter/datagram_port.h"
#include "adapter/pairing.h"
#include "adapter/queue_pair.h"
#include "iwarp/acceptor.h"

namespace c2::emu {

class ConnectedQp final : public QueuePair, iwarp::User {
public:
	// Without a datagram port, the adapter is classic to its peers.
	ConnectedQp(Services &services, QpParts parts, u32 flags, DatagramPort *port);

	u32 ord() const { return ord_; }
	u32 ird() const { return ird_; }

	bool can_connect() const { return state() == QpState::idle && !paired_; }
	// The outcome is an event, in the extension's form if `wide`.
	void connect(iwarp::Caller::Options options, bool wide);
	void report_connect(Status status, const Endpoint &local, const Endpoint &remote,
			    ByteView private_data, bool wide);
	void establish(iwarp::Link link);
	std::vector<const net::Connection *> connections() const;
	void reset_connections();
	// A paired peer has dialled.
	void answer(iwarp::Call call, const PairingRequest &request);

private:
	Answer<> configure(const extended::QpModify &request) override;
	Started start(const WorkRequest &work, u64 tag) override;
	void transmit() override;
	// On an iWARP port, perftest sends its credits from a QP that it has left in that state.
	bool sends_early() const override { return true; }
	bool all_sent() const override { return !stream_ || stream_->requester().all_sent(); }
	bool reads_done() const override { return !stream_ || stream_->requester().all_answered(); }
	void disconnect() override;
	void state_changed() override;
	void receive_posted() override;
	Answer<> close() override;
	void break_down(std::optional<u64> culprit, Status status) override;
	void forget_attributes() override;

	iwarp::Memory &memory() override { return memory_; }
	iwarp::Memory &receive_memory() override { return receive_memory_; }
	void request_done(u64 tag) override;
	const iwarp::Buffer *receive_buffer() override;
	bool wait_for_receive() override;
	void receive_done(const iwarp::Delivery &delivery) override { complete_receive(delivery); }
	void message_arrived() override { expect_reaction(); }
	void stream_progressed() override { unblock(); }
	void stream_ended(iwarp::Stream &stream, const iwarp::Ending &ending) override;

	void called(iwarp::Caller::Outcome outcome, bool wide);
	void conclude_call(iwarp::Caller::Outcome outcome, bool wide);
	void inquire(const Endpoint &peer);
	void learn_of_peer();
	void dial();
	std::optional<Duration> retry_time() const;
	void start_retry_timer();
	net::PeerState sample_peer(Duration interval);
	void retries_exceeded();
	void standard_stream_ended(const iwarp::Ending &ending);
	void report_refusal(iwarp::Cause cause);
	void drop(std::unique_ptr<iwarp::Stream> &stream);
	void rnr_expired();

	DatagramPort *port_;
	u32 flags_;
	u32 ord_ = iwarp::max_read_depth;
	u32 ird_ = iwarp::max_read_depth;
	// Carries this QP's requests; on a standard connection, the peer's too.
	std::unique_ptr<iwarp::Stream> stream_;

	std::unique_ptr<iwarp::Caller> caller_;
	bool classic_connect_ = false;
	std::optional<DatagramPort::Inquiry> inquiry_;
	// A call that has been answered, while the peer is given time to get ready.
	std::optional<iwarp::Caller::Outcome> answered_;
	Timer settling_;

	bool paired_ = false;
	Pairing pairing_;
	std::unique_ptr<PairDialler> dialler_;
	std::optional<u64> dialling_for_; // the request that waits
	std::shared_ptr<DatagramPort::Peer> peer_;
	u64 peer_times_heard_ = 0; // at the last sample
	// The oldest request that the peer left unanswered when it closed the connection.
	std::optional<u64> unanswered_;
	net::SilenceTimer retry_timer_;
	std::unique_ptr<iwarp::Stream> incoming_;
	u8 peer_rnr_retry_ = 0;
	bool starved_ = false;
	Timer rnr_timer_;
};

} // namespace c2::emu
