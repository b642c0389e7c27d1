/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// What the transports that run on RDMAP streams have in common: they join a stream to a QP.
#pragma once

#include "transport/iwarp/stream.h"
#include "verbs/queue_pair.h"

namespace c2::emu::iwarp {

class StreamTransport : public Transport, StreamUser {
public:
	void transmit() final;
	bool all_sent() const final { return !stream_ || stream_->requester().all_sent(); }
	bool reads_done() const final { return !stream_ || stream_->requester().reads_done(); }

protected:
	StreamTransport(QueuePair &qp, Context &context);

	std::unique_ptr<Stream> open(MpaConnection connection, StreamOptions options);
	// Closes the stream, if there is one. This is safe from within stream_ended().
	void drop(std::unique_ptr<Stream> &stream);
	// Gives the request to `stream_`, if that has room.
	Result<Start> post(const WorkRequest &request, u64 tag);
	// Tells the host why this side has sent a Terminate.
	void report_terminate_sent(Cause cause);
	// Empty if `stream_` has moved since the last call.
	Reason explain_stream_wait();
	static Connection endpoints_of(const Stream &stream);

	// Waits for a receive, the receiver-not-ready (RNR) condition. A wait that is under way
	// keeps its time limit. When that is up, rnr_timed_out() is called.
	void begin_rnr_wait(std::optional<Duration> limit);
	void end_rnr_wait();
	bool in_rnr_wait() const { return in_rnr_wait_; }
	virtual void rnr_timed_out() = 0;

	void request_arrived(Opcode opcode, u32 length, u32 ordinal) override;
	FindingKind terminating(Cause cause, Opcode last_frame) override;

	Context &context_;
	// The stream that carries this QP's requests.
	std::unique_ptr<Stream> stream_;

private:
	Memory &memory() final { return qp_.memory(); }
	Memory &receive_memory() final { return qp_.receive_memory(); }
	const Buffer *receive_buffer() final;
	void receive_done(const ReceiveResult &result) final { qp_.complete_receive(result); }
	void message_arrived() final { qp_.expect_reply(); }
	void stream_progressed() final { qp_.unblock(); }
	void blame(Reason reason) final { qp_.diagnosis().blame(std::move(reason)); }

	bool in_rnr_wait_ = false;
	Timer rnr_timer_;
	u64 activity_at_wait_ = 0;
};

} // namespace c2::emu::iwarp
