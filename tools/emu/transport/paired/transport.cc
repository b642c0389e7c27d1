// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/paired/transport.h"

#include "transport/paired/hazards.h"

namespace c2::emu::paired {

using iwarp::StreamEnd;

PairedTransport::PairedTransport(QueuePair &qp, iwarp::Context &context, const Timeouts &timeouts,
				 Port &port, UdpPort &udp)
	: StreamTransport(qp, context), timeouts_(timeouts), port_(port),
	  peer_(udp.peer(qp.attributes().path.destination)),
	  retry_timer_(
		  context.loop, [this](Duration interval) { return sample_peer(interval); },
		  [this] { retries_exceeded(); })
{
	port_.add(qp.number(), *this);
	set_flows_from_path(qp);
	// The QP's access flags count here, as on InfiniBand. Standard iWARP must ignore them,
	// since Linux's iWARP connection manager sets them itself and never grants atomics.
	qp.memory().allow(qp.attributes().flags);
}

PairedTransport::~PairedTransport()
{
	port_.remove(qp_.number());
}

void PairedTransport::attributes_changed(u32 mask)
{
	qp_.memory().allow(qp_.attributes().flags);
	if (mask & extended::QpModify::set_retries && retry_timer_.running())
		start_retry_timer();
}

std::unique_ptr<iwarp::Stream> PairedTransport::open_acknowledged(iwarp::MpaConnection connection)
{
	auto stream = open(std::move(connection), {.extensions = true, .acknowledged = true});
	stream->use_large_frames();
	return stream;
}

void PairedTransport::stream_ended(iwarp::Stream &stream, const StreamEnd &end)
{
	if (&stream == incoming_.get())
		incoming_ended(end);
	else
		outgoing_ended(end);
}

void PairedTransport::disconnect()
{
	drop(stream_);
	drop_incoming();
	connector_.reset();
	awaiting_connection_.reset();
	unanswered_.reset();
	retry_timer_.stop();
}

std::vector<Transport::Connection> PairedTransport::connections() const
{
	std::vector<Connection> all;
	for (const iwarp::Stream *stream : {stream_.get(), incoming_.get()})
		if (stream)
			all.push_back(endpoints_of(*stream));
	return all;
}

void PairedTransport::reset_connections()
{
	qp_.diagnosis().blame(injected("reset-connections"));
	if (stream_)
		stream_->reset();
	qp_.diagnosis().take_blame();
	if (incoming_)
		incoming_->reset();
}

// The requester.

// Connects ahead, so that the first request need not wait for it.
void PairedTransport::ready_to_send()
{
	if (!stream_ && !connector_)
		connect();
}

void PairedTransport::connect()
{
	connector_ = std::make_unique<RetryingConnector>(
		context_, qp_, timeouts_.min_retry_time,
		[this](auto connection) { connect_ended(std::move(connection)); });
}

void PairedTransport::connect_ended(std::optional<iwarp::MpaConnection> connection)
{
	context_.loop.retire(std::move(connector_));
	const std::optional<u64> waiting = std::exchange(awaiting_connection_, {});
	if (connection) {
		++context_.counters[Counter::connections_made];
		stream_ = open_acknowledged(std::move(*connection));
		qp_.unblock();
	} else if (waiting) {
		++context_.counters[Counter::connections_failed];
		fail(waiting, Status::retries_exceeded);
	}
}

Result<Transport::Start> PairedTransport::start(const WorkRequest &request, u64 tag)
{
	if (unanswered_)
		return Start::blocked;
	if (!stream_) {
		if (!connector_)
			connect();
		if (!awaiting_connection_)
			connector_->retry_now(retry_time());
		awaiting_connection_ = tag;
		return Start::blocked;
	}

	const Result<Start> started = post(request, tag);
	if (started == Start::started && qp_.diagnosis().checking())
		check_request(qp_, request);
	if (started == Start::started && !retry_timer_.running())
		start_retry_timer();
	return started;
}

void PairedTransport::request_done(u64 tag)
{
	peer_->heard();
	qp_.complete_request(tag);
}

void PairedTransport::outgoing_ended(const StreamEnd &end)
{
	if (!end.failed_request) {
		// Nothing was outstanding, and the next request connects again.
		drop(stream_);
		qp_.unblock();
	} else if (end.kind == StreamEnd::Kind::closed) {
		// The peer's QP has been reset or destroyed, or has failed. On InfiniBand it would
		// say nothing, and the request would be retried until the time is up.
		drop(stream_);
		unanswered_ = end.failed_request;
		start_retry_timer();
	} else {
		qp_.diagnosis().blame_as_peer_says(end.finding);
		fail(end.failed_request, end.status);
	}
}

std::optional<Duration> PairedTransport::retry_time() const
{
	return qp_.attributes().retry_time().transform(
		[this](Duration time) { return larger(time, timeouts_.min_retry_time); });
}

void PairedTransport::start_retry_timer()
{
	if (const std::optional<Duration> time = retry_time())
		retry_timer_.start(*time);
	else
		retry_timer_.stop();
}

// The peer counts as responsive only if both its TCP and its adapter answer. TCP alone still
// acknowledges when the adapter hangs. The adapter alone still answers UDP probes when the
// connection's packets are lost.
net::PeerState PairedTransport::sample_peer(Duration interval)
{
	using net::PeerState;
	if (unanswered_)
		return PeerState::silent;
	if (!stream_ || !stream_->requester().awaits_peer())
		return PeerState::idle;
	if (peer_times_heard_ == peer_->times_heard()) {
		// Probes may go twice as often as the QP with the shortest timeout takes samples.
		peer_->probe(timeouts_.min_retry_time / 20);
		return PeerState::silent;
	}
	peer_times_heard_ = peer_->times_heard();
	const PeerState tcp = net::tcp_peer_state(stream_->connection().fd, interval);
	return tcp == PeerState::silent ? PeerState::silent : PeerState::responsive;
}

void PairedTransport::retries_exceeded()
{
	if (unanswered_)
		fail(unanswered_, Status::retries_exceeded);
	else
		stream_->reset();
}

Reason PairedTransport::explain_wait()
{
	return stream_ ? explain_stream_wait() : explain_silence();
}

Reason PairedTransport::explain_silence() const
{
	const QpAttributes &attributes = qp_.attributes();
	return because(FindingKind::no_answer, "QP {:#x} at {} {}", attributes.peer_qp,
		       text_of(attributes.path.destination),
		       unanswered_ ? "has been reset or destroyed, or has failed"
				   : "does not answer");
}

void PairedTransport::fail(std::optional<u64> request, Status status)
{
	if (status == Status::retries_exceeded &&
	    qp_.diagnosis().blamed_kind() == FindingKind::none)
		qp_.diagnosis().blame(explain_silence());
	qp_.fail(request, status);
}

// The responder.

bool PairedTransport::takes(const IpAddress &source, const PairingRequest &pairing) const
{
	return qp_.is_ready() && pairing.source_qp == qp_.attributes().peer_qp &&
	       source == qp_.attributes().path.destination;
}

void PairedTransport::accept(iwarp::ConnectionRequest request, const PairingRequest &pairing)
{
	QpDiagnosis &diagnosis = qp_.diagnosis();
	diagnosis.peer_goes_on();
	peer_attributes_.reset();
	if (const ByteView data = request.private_data();
	    diagnosis.checking() && data.size() > sizeof pairing)
		check_pairing(diagnosis, peer_attributes_.emplace(from_bytes<PairingAttributes>(
						 data.subspan(sizeof pairing))));
	auto connection = std::move(request).accept(0, qp_.attributes().ird, {});
	if (!connection)
		return;

	++context_.counters[Counter::connections_accepted];
	drop_incoming();
	peer_rnr_retry_ = pairing.rnr_retry;
	incoming_ = open_acknowledged(std::move(*connection));
}

void PairedTransport::request_arrived(iwarp::Opcode opcode, u32 length, u32 ordinal)
{
	StreamTransport::request_arrived(opcode, length, ordinal);
	if (peer_attributes_ &&
	    (opcode == iwarp::Opcode::read_request || opcode == iwarp::Opcode::atomic_request))
		check_incoming_read(qp_.diagnosis(), *peer_attributes_);
}

// The lack of a receive fails only the requester's QP.
FindingKind PairedTransport::terminating(iwarp::Cause cause, iwarp::Opcode last_frame)
{
	return cause == iwarp::Cause::no_buffer ? FindingKind::none
						: StreamTransport::terminating(cause, last_frame);
}

// A stream that merely ends does the QP no harm: the peer connects again when it has a request.
void PairedTransport::incoming_ended(const StreamEnd &end)
{
	drop_incoming();
	if (end.kind == StreamEnd::Kind::terminate_sent) {
		qp_.fail();
		report_terminate_sent(end.cause);
	}
}

void PairedTransport::drop_incoming()
{
	drop(incoming_);
	end_rnr_wait();
}

bool PairedTransport::wait_for_receive()
{
	begin_rnr_wait(qp_.attributes().rnr_time(peer_rnr_retry_));
	return true;
}

void PairedTransport::receive_posted()
{
	if (in_rnr_wait())
		incoming_->resume();
}

// As on InfiniBand, only the requester's QP fails when its RNR retries are used up.
void PairedTransport::rnr_timed_out()
{
	incoming_->terminate(iwarp::Cause::no_buffer);
	drop_incoming();
}

} // namespace c2::emu::paired
