/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// An RDMAP stream: one TCP connection after MPA's handshake.
#pragma once

#include "iwarp/context.h"
#include "iwarp/requester.h"
#include "iwarp/responder.h"
#include "net/silence.h"

namespace c2::emu::iwarp {

// The empty message with which a peer-to-peer initiator lets the responder send (RFC 6581).
enum class ReadyMessage : u8 { none, send, write, read };

// What a handshake yields.
struct Link {
	net::Connection connection;
	bool initiator;
	bool crc;
	bool responder_waits; // for the initiator's first frame
	ReadyMessage ready;
	u32 ord;
	u32 ird;
};

struct StreamOptions {
	bool extensions;   // the peer may send immediate data and atomics
	bool acknowledged; // both ends are c2 adapters, and the responder acknowledges
};

class Stream final : Pinned, FrameReader::Sink, FrameWriter::Observer {
public:
	Stream(Context &context, User &user, Link link, StreamOptions options);
	~Stream() { close(); }

	const net::Connection &connection() const { return link_.connection; }
	Requester &requester() { return requester_; }
	// Frames fit a TCP segment, as RFC 5044 advises, until the peer is known to take any size.
	void use_large_frames();

	// Gives TCP what has been posted. The stream may end in it.
	void transmit();
	// Tries again to find a receive. The stream may end in it.
	void resume() { handle(EPOLLIN); }

	// Ends the stream with the Terminate that the wait has put off.
	void give_up_waiting();
	// Ends the stream as if TCP had failed.
	void reset();

	// These end the stream without telling the user.
	void close();
	void terminate(Cause cause) { send_terminate(cause, false); }

private:
	void send_ready_message();
	void linger();
	void handle(u32 events);
	void receive();
	void watch();
	void end(Ending ending);
	void send_terminate(Cause cause, bool quote_frame);
	Ending received_terminate();

	bool begin_frame(const FrameHeader &header) override;
	bool locate_payload(u32 offset, u32 length, Scatter &out) override;
	bool end_frame() override;
	void message_sent(const Message &message) override;

	Check validate(const FrameHeader &header) const;
	bool is_ready_send(const FrameHeader &header) const;
	Check finish_frame(const FrameHeader &header);
	bool passed(Check check);

	Context &context_;
	User &user_;
	Link link_;
	StreamOptions options_;
	FrameReader reader_;
	FrameWriter writer_;
	Requester requester_;
	Responder responder_;
	Watch watch_;
	// On an acknowledged stream, the QP has its own timeout instead.
	net::SilenceTimer silence_;

	bool heard_peer_ = false;
	bool waiting_for_receive_ = false;
	bool waiting_for_tcp_ = false;
	bool hung_up_ = false;
	bool progressed_ = false;
	bool peer_terminated_ = false;
	std::optional<Cause> failure_;
	std::array<u32, queue_count> sequences_{}; // of the last whole messages
	Bytes<128> control_{};
};

} // namespace c2::emu::iwarp
