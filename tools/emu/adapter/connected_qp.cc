// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "adapter/connected_qp.h"

#include <algorithm>

namespace c2::emu {

using iwarp::Cause;
using iwarp::Ending;
using Modify = extended::QpModify;

// Linux's siw starts to look for the ready-to-receive message only after it has sent its reply, and
// misses one that comes back at once.
constexpr Duration settling_time = std::chrono::milliseconds(50);

ConnectedQp::ConnectedQp(Services &services, QpParts parts, u32 flags, DatagramPort *port)
	: QueuePair(services, std::move(parts)), port_(port), flags_(flags),
	  settling_(services.loop(),
		    [this] { conclude_call(*std::exchange(answered_, {}), true); }),
	  retry_timer_(
		  services.loop(), [this](Duration interval) { return sample_peer(interval); },
		  [this] { retries_exceeded(); }),
	  rnr_timer_(services.loop(), [this] { rnr_expired(); })
{
	if (!send_queue().wide())
		memory_.allow(flags);
}

Answer<> ConnectedQp::configure(const Modify &request)
{
	const u32 mask = request.mask;
	const bool pairs = mask & Modify::set_state && request.state == QpState::ready_to_receive;
	if (mask & Modify::set_qkey || pairs != bool(mask & Modify::set_peer))
		return std::unexpected(Status::bad_modifier);
	if (mask & Modify::set_ord && request.ord > iwarp::max_read_depth)
		return std::unexpected(Status::bad_ord);
	if (mask & Modify::set_ird && request.ird > iwarp::max_read_depth)
		return std::unexpected(Status::bad_ird);

	if (pairs) {
		const Path &path = request.path;
		if (!can_connect())
			return std::unexpected(Status::wrong_qp_state);
		if (path.destination.is_multicast() ||
		    path.source.is_ipv4() != path.destination.is_ipv4())
			return std::unexpected(Status::bad_address);
		paired_ = true;
		pairing_.path = path;
		pairing_.peer_qp = request.peer_qp;
		peer_ = port_->peer(path.destination);
	}
	if (mask & Modify::set_flags)
		flags_ = request.flags;
	if (mask & Modify::set_ord)
		ord_ = request.ord;
	if (mask & Modify::set_ird)
		ird_ = request.ird;
	if (mask & Modify::set_rnr_timer)
		pairing_.rnr_timer = request.rnr_timer;
	if (mask & Modify::set_retries) {
		pairing_.timeout = request.timeout;
		pairing_.retry_count = request.retry_count;
		pairing_.rnr_retry = request.rnr_retry;
		if (retry_timer_.running())
			start_retry_timer();
	}
	// Linux's iWARP connection manager sets the flags itself, and never grants atomics.
	if (paired_)
		memory_.allow(flags_);
	return {};
}

void ConnectedQp::forget_attributes()
{
	paired_ = false;
	pairing_ = {};
	peer_.reset();
	flags_ = 0;
	memory_.allow(Protection::all_operations);
}

QueuePair::Started ConnectedQp::start(const WorkRequest &work, u64 tag)
{
	if (unanswered_)
		return Start::blocked;
	if (!stream_) {
		if (!dialler_)
			dial();
		if (!std::exchange(dialling_for_, tag))
			dialler_->hurry(retry_time());
		return Start::blocked;
	}
	if (work.is_beyond_iwarp() && !paired_) {
		if (inquiry_ && !inquiry_->answer())
			return Start::blocked;
		if (!inquiry_ || inquiry_->answer() == false)
			return std::unexpected(Status::remote_invalid_request);
	}

	iwarp::Requester &requester = stream_->requester();
	if (!requester.has_room_for(work.request.operation)) {
		if (requester.all_sent() && requester.ord() == 0)
			return std::unexpected(Status::no_read_resources);
		return Start::blocked;
	}
	requester.post(work.request, tag);
	if (paired_ && !retry_timer_.running())
		start_retry_timer();
	return Start::started;
}

void ConnectedQp::request_done(u64 tag)
{
	if (peer_)
		peer_->heard();
	finish(tag);
}

void ConnectedQp::transmit()
{
	if (stream_)
		stream_->transmit();
}

void ConnectedQp::drop(std::unique_ptr<iwarp::Stream> &stream)
{
	if (stream)
		stream->close();
	services_.loop().retire(std::move(stream));
}

void ConnectedQp::disconnect()
{
	// Linux's amso1100 driver waits for the result even of a connect that it has abandoned.
	if (caller_ && classic_connect_) {
		set_state(QpState::error);
		report_connect(Status::connection_reset, caller_->local(), caller_->remote(), {},
			       false);
	}
	drop(stream_);
	drop(incoming_);
	caller_.reset();
	answered_.reset();
	settling_.stop();
	dialler_.reset();
	dialling_for_.reset();
	unanswered_.reset();
	retry_timer_.stop();
	inquiry_.reset();
	rnr_timer_.stop();
	starved_ = false;
}

std::vector<const net::Connection *> ConnectedQp::connections() const
{
	std::vector<const net::Connection *> all;
	for (const iwarp::Stream *stream : {stream_.get(), incoming_.get()})
		if (stream)
			all.push_back(&stream->connection());
	return all;
}

void ConnectedQp::reset_connections()
{
	if (stream_)
		stream_->reset();
	if (incoming_)
		incoming_->reset();
}

// Standard connections.

void ConnectedQp::connect(iwarp::Caller::Options options, bool wide)
{
	set_state(QpState::connecting);
	classic_connect_ = !wide;
	inquire(options.remote);
	caller_ = std::make_unique<iwarp::Caller>(
		services_.wire, std::move(options),
		[this, wide](iwarp::Caller::Outcome outcome) { called(std::move(outcome), wide); });
}

void ConnectedQp::called(iwarp::Caller::Outcome outcome, bool wide)
{
	if (outcome.link && inquiry_)
		inquiry_->renew();
	if (!outcome.link || outcome.link->ready == iwarp::ReadyMessage::none || !inquiry_ ||
	    inquiry_->answer() == true)
		return conclude_call(std::move(outcome), wide);
	answered_ = std::move(outcome);
	settling_.start(settling_time);
}

void ConnectedQp::conclude_call(iwarp::Caller::Outcome outcome, bool wide)
{
	const Endpoint local = caller_->local();
	const Endpoint remote = caller_->remote();
	services_.loop().retire(std::move(caller_));

	const Status status = outcome.link ? Status::ok : outcome.link.error();
	if (outcome.link) {
		establish(std::move(*outcome.link));
		++services_.wire.counters[Counter::connections_made];
	} else {
		inquiry_.reset();
		set_state(QpState::idle);
		++services_.wire.counters[Counter::connections_failed];
	}
	report_connect(status, local, remote, outcome.private_data, wide);
	transmit();
}

// Private data that the event cannot hold is cut short.
void ConnectedQp::report_connect(Status status, const Endpoint &local, const Endpoint &remote,
				 ByteView private_data, bool wide)
{
	const u32 length = u32(smaller<std::size_t>(
		private_data.size(), wide ? max_private_data : classic_max_private_data));
	if (wide) {
		WideConnectionEvent result = {.event = event(EventId::wide_connect_result, status),
					      .local = local,
					      .remote = remote,
					      .ord = u8(ord_),
					      .ird = u8(ird_),
					      .private_data = {u8(length)}};
		std::ranges::copy(private_data.first(length), result.private_data.bytes.begin());
		services_.mailbox.post_event(bytes_of(result));
	} else {
		ConnectResultEvent result = {
			event(EventId::connect_result, status),
			{local.address.ipv4(), remote.address.ipv4(), local.port, remote.port},
			length};
		std::ranges::copy(private_data.first(length), result.private_data.begin());
		services_.mailbox.post_event(bytes_of(result));
	}
}

void ConnectedQp::establish(iwarp::Link link)
{
	ord_ = link.ord;
	ird_ = link.ird;
	if (!link.initiator)
		inquire(link.connection.remote);
	stream_ = std::make_unique<iwarp::Stream>(
		services_.wire, static_cast<User &>(*this), std::move(link),
		iwarp::StreamOptions{.extensions = port_ != nullptr});
	learn_of_peer();
	set_state(QpState::ready_to_send);
}

void ConnectedQp::inquire(const Endpoint &peer)
{
	if (port_)
		inquiry_.emplace(*port_, peer, [this] { learn_of_peer(); });
}

void ConnectedQp::learn_of_peer()
{
	if (!inquiry_ || !inquiry_->answer())
		return;
	const bool ours = inquiry_->answer() == true;
	if (stream_ && ours)
		stream_->use_large_frames();
	else if (stream_)
		set_gate(gate::plain_peer);
	else if (ours && settling_.running())
		settling_.start({});
	unblock();
}

// The host need not wait for the peer, which may be frozen.
Answer<> ConnectedQp::close()
{
	if (paired_)
		return std::unexpected(Status::wrong_qp_state);
	work();
	const bool connected = state() == QpState::ready_to_send;
	fail();
	if (connected)
		post_event(EventId::closed);
	return {};
}

void ConnectedQp::break_down(std::optional<u64> culprit, Status status)
{
	const bool standard = stream_ && !paired_;
	if (standard)
		stream_->terminate(Cause::local_catastrophe);
	fail(culprit, status);
	if (standard)
		post_event(EventId::bad_close);
}

void ConnectedQp::standard_stream_ended(const Ending &ending)
{
	fail(ending.culprit, ending.status);
	switch (ending.kind) {
	case Ending::Kind::closed:
		return post_event(EventId::closed);
	case Ending::Kind::lost:
		return post_event(EventId::connection_lost);
	case Ending::Kind::terminate_received:
		post_event(EventId::terminate_received,
			   services_.extended ? ending.status : Status::ok);
		return post_event(EventId::closed);
	case Ending::Kind::terminate_sent:
		report_refusal(ending.cause);
		return post_event(EventId::bad_close);
	}
}

// A driver for the card knows none of these events.
void ConnectedQp::report_refusal(Cause cause)
{
	if (!services_.extended)
		return;
	if (is_protection_fault(cause))
		post_event(EventId::access_denied);
	else if (cause == Cause::local_catastrophe || cause == Cause::bad_crc)
		post_event(EventId::qp_fatal);
	else
		post_event(EventId::unexpected_opcode);
}

void ConnectedQp::stream_ended(iwarp::Stream &stream, const Ending &ending)
{
	if (!paired_)
		return standard_stream_ended(ending);

	// A paired connection that merely ends is dialled again when there is need.
	if (&stream == incoming_.get()) {
		drop(incoming_);
		rnr_timer_.stop();
		starved_ = false;
		if (ending.kind == Ending::Kind::terminate_sent) {
			fail();
			report_refusal(ending.cause);
		}
	} else if (ending.culprit && ending.kind == Ending::Kind::closed) {
		// The peer's QP has been reset or destroyed, or has failed. On InfiniBand it would
		// say nothing, and the request would be retried until the time is up.
		drop(stream_);
		unanswered_ = ending.culprit;
		start_retry_timer();
	} else if (ending.culprit) {
		fail(ending.culprit, ending.status);
	} else {
		drop(stream_);
		unblock();
	}
}

// Paired connections.

// So that the first request need not wait for the connection.
void ConnectedQp::state_changed()
{
	if (paired_ && state() == QpState::ready_to_send && !stream_ && !dialler_)
		dial();
}

void ConnectedQp::dial()
{
	dialler_ = std::make_unique<PairDialler>(
		services_, pairing_, number(), u16(larger(ord_, 1)),
		[this](std::optional<iwarp::Link> link) {
			services_.loop().retire(std::move(dialler_));
			const std::optional<u64> tag = std::exchange(dialling_for_, {});
			if (!link && !tag)
				return;
			if (!link) {
				++services_.wire.counters[Counter::connections_failed];
				return fail(tag, Status::retries_exceeded);
			}
			++services_.wire.counters[Counter::connections_made];
			stream_ = std::make_unique<iwarp::Stream>(
				services_.wire, static_cast<User &>(*this), std::move(*link),
				iwarp::StreamOptions{.extensions = true, .acknowledged = true});
			stream_->use_large_frames();
			unblock();
		});
}

std::optional<Duration> ConnectedQp::retry_time() const
{
	return pairing_.retry_time(services_.wire.min_retry_time);
}

void ConnectedQp::start_retry_timer()
{
	if (const std::optional<Duration> time = retry_time())
		retry_timer_.start(*time);
	else
		retry_timer_.stop();
}

// The peer's TCP answers even if its adapter hangs, and its adapter even if the connection's
// packets are lost. So both must be heard.
net::PeerState ConnectedQp::sample_peer(Duration interval)
{
	using net::PeerState;
	if (unanswered_)
		return PeerState::silent;
	if (!stream_ || !stream_->requester().awaits_peer())
		return PeerState::idle;
	if (peer_times_heard_ == peer_->times_heard()) {
		peer_->probe();
		return PeerState::silent;
	}
	peer_times_heard_ = peer_->times_heard();
	const PeerState tcp = net::tcp_peer_state(stream_->connection().fd, interval);
	return tcp == PeerState::silent ? PeerState::silent : PeerState::responsive;
}

void ConnectedQp::retries_exceeded()
{
	if (unanswered_)
		fail(unanswered_, Status::retries_exceeded);
	else
		stream_->reset();
}

void ConnectedQp::answer(iwarp::Call call, const PairingRequest &request)
{
	const bool ready =
		state() == QpState::ready_to_receive || state() == QpState::ready_to_send;
	if (!paired_ || !ready || request.source_qp != pairing_.peer_qp ||
	    call.remote().address != pairing_.path.destination)
		return std::move(call).reject();
	auto link = std::move(call).accept(0, ird_, {});
	if (!link)
		return;

	++services_.wire.counters[Counter::connections_accepted];
	drop(incoming_);
	rnr_timer_.stop();
	starved_ = false;
	peer_rnr_retry_ = request.rnr_retry;
	incoming_ = std::make_unique<iwarp::Stream>(
		services_.wire, static_cast<User &>(*this), std::move(*link),
		iwarp::StreamOptions{.extensions = true, .acknowledged = true});
	incoming_->use_large_frames();
}

const iwarp::Buffer *ConnectedQp::receive_buffer()
{
	const iwarp::Buffer *buffer = current_receive();
	if (buffer && std::exchange(starved_, false))
		rnr_timer_.stop();
	return buffer;
}

bool ConnectedQp::wait_for_receive()
{
	if (!services_.extended)
		return false;
	if (!std::exchange(starved_, true)) {
		++services_.wire.counters[Counter::rnr_waits];
		const std::optional<Duration> time = paired_ ? pairing_.rnr_time(peer_rnr_retry_)
							     : services_.wire.receive_timeout;
		if (time)
			rnr_timer_.start(*time);
	}
	await_receive();
	return true;
}

void ConnectedQp::receive_posted()
{
	if (starved_)
		(paired_ ? incoming_ : stream_)->resume();
}

void ConnectedQp::rnr_expired()
{
	if (!paired_)
		return stream_->give_up_waiting();
	// Only the requester fails.
	incoming_->terminate(Cause::no_buffer);
	drop(incoming_);
	starved_ = false;
}

} // namespace c2::emu
