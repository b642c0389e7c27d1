// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/iwarp/stream_transport.h"

#include "transport/iwarp/reasons.h"

namespace c2::emu::iwarp {

StreamTransport::StreamTransport(QueuePair &qp, Context &context)
	: Transport(qp), context_(context), rnr_timer_(context.loop, [this] { rnr_timed_out(); })
{
}

std::unique_ptr<Stream> StreamTransport::open(MpaConnection connection, StreamOptions options)
{
	StreamUser &user = *this;
	return std::make_unique<Stream>(context_, user, std::move(connection), options);
}

void StreamTransport::drop(std::unique_ptr<Stream> &stream)
{
	if (stream)
		stream->close();
	context_.loop.retire(std::move(stream));
}

Result<Transport::Start> StreamTransport::post(const WorkRequest &request, u64 tag)
{
	Requester &requester = stream_->requester();
	if (requester.has_room_for(*request.operation)) {
		qp_.diagnosis().departed(request.summary(), requester.next_ordinal());
		requester.post(request, tag);
		return Start::started;
	}
	// With an ORD of 0, there will never be room for a Read or an atomic.
	if (requester.all_sent() && requester.ord() == 0)
		return refuse(Status::no_read_resources);
	return Start::blocked;
}

void StreamTransport::transmit()
{
	if (stream_)
		stream_->transmit();
}

void StreamTransport::report_terminate_sent(Cause cause)
{
	if (is_protection_fault(cause))
		qp_.post_event(AsyncEvent::responder_access_error);
	else if (cause == Cause::local_catastrophe || cause == Cause::bad_crc)
		qp_.post_event(AsyncEvent::responder_fatal);
	else
		qp_.post_event(AsyncEvent::responder_invalid_request);
}

Reason StreamTransport::explain_stream_wait()
{
	if (std::exchange(activity_at_wait_, stream_->activity()) != stream_->activity())
		return {};
	return because(FindingKind::no_answer,
		       "{} does not take the request, or does not answer it",
		       text_of(stream_->connection().remote.address));
}

void StreamTransport::request_arrived(Opcode opcode, u32 length, u32 ordinal)
{
	if (qp_.diagnosis().tracing())
		qp_.diagnosis().arrived(name_of(opcode), length, ordinal);
}

// A receive or a request of this QP that has failed has a finding of its own.
FindingKind StreamTransport::terminating(Cause cause, Opcode last_frame)
{
	QpDiagnosis &diagnosis = qp_.diagnosis();
	if (diagnosis.failure() != FindingKind::none || cause == Cause::local_catastrophe)
		return diagnosis.failure();
	if (diagnosis.blamed_kind() == FindingKind::none)
		diagnosis.blame(explain_terminate(cause));
	return diagnosis.refused(cause == Cause::bad_crc ? "frame" : name_of(last_frame),
				 "Terminate sent");
}

Transport::Connection StreamTransport::endpoints_of(const Stream &stream)
{
	return {stream.connection().local, stream.connection().remote};
}

void StreamTransport::begin_rnr_wait(std::optional<Duration> limit)
{
	if (!in_rnr_wait_) {
		in_rnr_wait_ = true;
		++context_.counters[Counter::rnr_waits];
		qp_.diagnosis().lack_receive();
		if (limit)
			rnr_timer_.start(*limit);
	}
	qp_.await_receive();
}

void StreamTransport::end_rnr_wait()
{
	in_rnr_wait_ = false;
	rnr_timer_.stop();
}

const Buffer *StreamTransport::receive_buffer()
{
	const Buffer *buffer = qp_.current_receive();
	if (buffer && in_rnr_wait_) {
		end_rnr_wait();
		qp_.diagnosis().peer_goes_on();
	}
	return buffer;
}

} // namespace c2::emu::iwarp
