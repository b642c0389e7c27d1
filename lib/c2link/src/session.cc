// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "session_core.h"

namespace c2link::detail {
namespace {

using Kind = wire::Frame::Kind;
using Notice = wire::Frame::Notice;
using Refusal = wire::Frame::Refusal;
using std::chrono::milliseconds;

constexpr Duration min_backoff = milliseconds(10);
constexpr Duration max_backoff = milliseconds(1000);
constexpr Duration min_ack_interval = milliseconds(1);
constexpr Duration max_ack_interval = milliseconds(64);

void expect(bool in_turn)
{
	if (!in_turn)
		throw Error(Reason::protocol_error, "the peer sent a frame out of turn");
}

// Whether connecting again would only meet the same fault.
bool is_fatal(Reason reason)
{
	return reason == Reason::protocol_error || reason == Reason::version_mismatch ||
	       reason == Reason::too_large;
}

} // namespace

// The state machine of c2link.md. An event that is not named leaves the state as it is.
SessionState Session::next_state(SessionState state, Event event)
{
	using enum SessionState;
	const bool is_open = state == init || state == connected || state == error;
	switch (event) {
	case Event::open:
		return state == created ? init : state;
	case Event::attach:
		return state == init || state == error ? connected : state;
	case Event::detach:
		return state == connected ? error : state;
	case Event::close:
		return is_open ? closed : state;
	case Event::drain:
		return state == closed ? finished : state;
	case Event::fail:
		return is_open || state == closed ? failed : state;
	case Event::release:
		return state == failed ? finished : state;
	}
	return state;
}

void Session::step(Event event, Reason reason, const std::string &detail)
{
	const SessionState next = next_state(state_, event);
	if (std::exchange(state_, next) != next)
		host_.report({peer_, number_, state_, reason,
			      detail.empty() ? describe(reason) : detail, outbox_.datagrams()});
}

void Session::end(Event event, Reason reason, const std::string &detail)
{
	step(event, reason, detail);
	step(Event::release, reason, detail);
	host_.forget(*this);
}

void Session::release() noexcept
{
	attachment_.data.reset();
	attachment_.control.reset();
}

Session::Session(SessionHost &host, const Address &peer, uint64_t number)
	: Part(Access::reactor(host.loop)), host_(host), peer_(peer), number_(number),
	  id_(reactor().random() | 1), backoff_(min_backoff), last_error_("no answer"),
	  ack_interval_(min_ack_interval)
{
	step(Event::open);
	redial_.soon();
	give_up_.start(host_.options.give_up_after);
}

Reason Session::send(const wire::Record &record)
{
	if (state_ == SessionState::closed)
		return Reason::closed;
	if (stalled_.contains(record.to))
		return Reason::stalled;
	work_.soon();
	if (!outbox_.has_room(record.bytes.size()))
		return Reason::would_block;
	outbox_.add(record);
	return Reason::ok;
}

void Session::resume(uint16_t port)
{
	if (const auto stall = port_stalls_.find(port);
	    stall != port_stalls_.end() && stall->second.stalled) {
		stall->second = {};
		attachment_.stalls_to_announce.insert(port);
		work_.soon();
	}
}

void Session::close()
{
	step(Event::close, Reason::closed);
	work_.soon();
}

// Connecting

void Session::dial()
{
	attempt_++;
	attachment_.dialled = true;
	attachment_.control =
		make_part<Lane>(host_.loop, static_cast<Lane::Owner &>(*this), host_.options,
				host_.route(peer_, route_), wire::Invitation());
}

// Both ends dial after a break. The random part keeps them from colliding again and again.
Duration Session::backoff()
{
	const Duration most = std::exchange(backoff_, std::min(2 * backoff_, max_backoff));
	return most / 2 + Duration(reactor().random() % (most.count() / 2));
}

void Session::detach(Reason reason, const std::string &detail)
{
	if (attachment_.mailbox)
		give_up_.start(host_.options.give_up_after);
	else if (attachment_.dialled)
		route_++;
	last_error_ = detail;
	attachment_ = {};
	outbox_.rewind();
	step(Event::detach, reason, detail);
	redial_.start(backoff());
}

bool Session::is_superseded_by(const wire::Frame &hello) const
{
	return peer_id_ != 0 && hello.session != peer_id_;
}

void Session::handle_peer_lost_session(uint64_t peer_node)
{
	if (peer_node != peer_node_)
		end(Event::fail, Reason::peer_restarted);
	else if (state_ == SessionState::closed && outbox_.datagrams() == 0)
		end(Event::drain);
	else
		end(Event::fail, Reason::session_lost);
}

bool Session::accepts_hello(const wire::Frame &hello) const
{
	const bool abandoned = hello.attempt <= peer_attempt_;
	// If two hellos have crossed, that from the lower address stands.
	const bool crossed = attachment_.dialled && !attachment_.handshake_done &&
			     attachment_.control->is_open();
	return !abandoned && !(crossed && host_.address < peer_);
}

void Session::adopt_control(Owned<Lane> lane, const wire::Frame &hello)
{
	// Our own attempt gives way to the peer's, so detach() must not move on to another address.
	attachment_.dialled = false;
	detach(Reason::disconnected, "the peer is connecting anew");
	redial_.cancel();
	attachment_.control = std::move(lane);
	attachment_.control->hand_to(*this);
	attachment_.control->send({.kind = Kind::welcome,
				   .node = host_.incarnation,
				   .session = id_,
				   .attempt = attempt_});
	finish_handshake(hello);
}

void Session::finish_handshake(const wire::Frame &frame)
{
	peer_node_ = frame.node;
	peer_id_ = frame.session;
	peer_attempt_ = frame.attempt;
	attachment_.handshake_done = true;
	attachment_.control->keep_alive();
}

void Session::refused(const wire::Frame &refusal)
{
	switch (refusal.refusal) {
	case Refusal::not_now:
		attachment_.dialled = false;
		detach(Reason::rejected, "the peer is connecting too");
		break;
	case Refusal::unknown_session:
		handle_peer_lost_session(refusal.node);
		break;
	case Refusal::wrong_address:
		end(Event::fail, Reason::rejected,
		    "the node at " + host_.route(peer_, route_).to_string() + " is not named " +
			    peer_.to_string());
		break;
	case Refusal::too_many_sessions:
		end(Event::fail, Reason::rejected, "the peer has reached its max_sessions");
		break;
	}
}

bool Session::expects_data_lane(const wire::Invitation &invitation) const
{
	return attachment_.handshake_done && !attachment_.dialled && !attachment_.data &&
	       invitation.attempt == peer_attempt_;
}

void Session::adopt_data(Request request)
{
	attachment_.data =
		make_part<Lane>(host_.loop, static_cast<Lane::Owner &>(*this), host_.options,
				std::move(request), wire::Invitation::Lane::data);
}

void Session::attach(Remote mailbox)
{
	attachment_.mailbox = mailbox;
	attachment_.data->keep_alive();
	// The last stall or resume notice of any port may have been lost with the old connection.
	for (const auto &[port, stall] : port_stalls_)
		attachment_.stalls_to_announce.insert(port);
	backoff_ = min_backoff;
	give_up_.cancel();
	step(Event::attach);
}

// Receiving

void Session::lane_opened(Lane &lane)
{
	if (&lane == attachment_.control.get()) {
		lane.send({.kind = Kind::hello,
			   .from = host_.address,
			   .to = peer_,
			   .node = host_.incarnation,
			   .session = id_,
			   .your_session = peer_id_,
			   .attempt = attempt_});
		return;
	}
	try {
		const Remote mailbox = lane.channel().open_mailbox();
		lane.send({.kind = Kind::mailbox, .address = mailbox.address, .key = mailbox.key});
	} catch (const Error &error) {
		detach(error.reason(), error.what());
	}
}

void Session::lane_broke(Lane & /*lane*/, Reason reason, const std::string &detail)
{
	if (attachment_.said_goodbye && attachment_.heard_goodbye)
		end(Event::drain);
	else if (is_fatal(reason))
		end(Event::fail, reason, detail);
	else
		detach(reason, detail);
}

void Session::lane_frame(Lane &lane, const wire::Frame &frame)
{
	work_.soon();
	if (&lane == attachment_.control.get()) {
		control_frame(frame);
	} else if (attachment_.mailbox) {
		expect(frame.kind == Kind::batch);
		take_batch(frame);
	} else {
		expect(frame.kind == Kind::mailbox);
		attach({frame.address, frame.key});
	}
}

void Session::control_frame(const wire::Frame &frame)
{
	if (!attachment_.handshake_done && frame.kind == Kind::refusal) {
		refused(frame);
	} else if (!attachment_.handshake_done) {
		expect(frame.kind == Kind::welcome);
		// The peer's hello may have reached us first, from a session that has since ended.
		if (is_superseded_by(frame)) {
			handle_peer_lost_session(frame.node);
			return;
		}
		finish_handshake(frame);
		attachment_.data = make_part<Lane>(
			host_.loop, static_cast<Lane::Owner &>(*this), host_.options,
			host_.route(peer_, route_),
			wire::Invitation{wire::Invitation::Lane::data, peer_id_, attempt_});
	} else if (frame.kind == Kind::goodbye) {
		attachment_.heard_goodbye = true;
		step(Event::close, Reason::peer_closed);
		host_.wake_writers();
	} else {
		expect(frame.kind == Kind::notice);
		take_notice(frame);
	}
}

void Session::take_notice(const wire::Frame &frame)
{
	attachment_.notices_seen++;
	if (frame.notice == Notice::stall)
		stalled_.insert(frame.port);
	else if (frame.notice == Notice::no_port)
		host_.report_no_port(peer_, frame.port);
	else if (stalled_.erase(frame.port))
		host_.wake_writers();
}

void Session::take_batch(const wire::Frame &batch)
{
	if (!std::exchange(attachment_.heard_batch, true))
		repeat_no_port_notices(batch.sequence);
	if (batch.sequence <= received_)
		return;
	if (batch.sequence != received_ + 1)
		throw Error(Reason::protocol_error, "the peer skipped a batch");
	received_++;
	for (Bytes records = batch.records; !records.empty() && !discarded();)
		take_datagram(wire::take_record(records));
}

// The peer heeds an acknowledgement only after the notices that went before it. So only those for
// the batches that it sends again can have been lost with the last connection.
void Session::repeat_no_port_notices(uint64_t first_unacknowledged)
{
	for (const auto &[port, sequence] : last_dropped_)
		if (sequence >= first_unacknowledged)
			attachment_.missing_ports.insert(port);
}

void Session::take_datagram(const wire::Record &record)
{
	const auto stall = port_stalls_.find(record.to);
	const bool stalled = stall != port_stalls_.end() && stall->second.stalled;
	if (stalled) {
		stall->second.excess += wire::cost(record.bytes.size());
		if (stall->second.excess > wire::window)
			throw Error(Reason::protocol_error,
				    "the peer went on sending to a stalled port");
	}
	const SessionHost::Delivery delivery = host_.deliver(*this, record);
	if (delivery == SessionHost::Delivery::overrun) {
		end(Event::fail, Reason::no_resources,
		    "port " + std::to_string(record.to) + " is still full from earlier sessions");
	} else if (delivery == SessionHost::Delivery::no_port) {
		attachment_.missing_ports.insert(record.to);
		last_dropped_[record.to] = received_;
	} else if (delivery == SessionHost::Delivery::filled_port && !stalled) {
		port_stalls_[record.to].stalled = true;
		attachment_.stalls_to_announce.insert(record.to);
	}
}

// Sending

void Session::work()
{
	if (!attachment_.mailbox)
		return;
	try {
		read_ack();
	} catch (const Error &error) {
		end(Event::fail, error.reason(), error.what());
		return;
	}
	// The first batch on a connection shows which notices must precede an acknowledgement.
	if (send_notices() && attachment_.heard_batch &&
	    received_ != attachment_.ack_written.sequence) {
		attachment_.ack_written = {received_, attachment_.notices_sent};
		attachment_.data->channel().mail(*attachment_.mailbox,
						 wire::encode(attachment_.ack_written));
	}
	while (!outbox_.next().empty() && attachment_.data->send(outbox_.next()))
		outbox_.advance();
	if (outbox_.awaits_ack() && !ack_poll_.pending()) {
		ack_poll_.start(ack_interval_);
		ack_interval_ = std::min(2 * ack_interval_, max_ack_interval);
	}
	if (state_ == SessionState::closed && outbox_.datagrams() == 0)
		say_goodbye();
}

// An acknowledgement waits for the notices that were sent before it. So however slow the control
// lane is, no more than one window can reach a port after its stall.
void Session::read_ack()
{
	const std::optional<wire::Ack> ack =
		wire::parse_ack(attachment_.data->channel().read_mailbox());
	if (ack && ack->notices <= attachment_.notices_seen && outbox_.acknowledge(ack->sequence)) {
		ack_interval_ = min_ack_interval;
		host_.wake_writers();
	}
}

// Returns whether every pending notice has been sent.
bool Session::send_notices()
{
	const auto send_all = [this](std::set<uint16_t> &ports, const auto &notice_for) {
		for (auto port = ports.begin(); port != ports.end(); port = ports.erase(port)) {
			if (!attachment_.control->send({.kind = Kind::notice,
							.notice = notice_for(*port),
							.port = *port}))
				return false;
			attachment_.notices_sent++;
		}
		return true;
	};
	return send_all(attachment_.stalls_to_announce,
			[this](uint16_t port) {
				return port_stalls_[port].stalled ? Notice::stall : Notice::resume;
			}) &&
	       send_all(attachment_.missing_ports, [](uint16_t) { return Notice::no_port; });
}

void Session::say_goodbye()
{
	if (!attachment_.said_goodbye)
		attachment_.said_goodbye = attachment_.control->send({.kind = Kind::goodbye});
	if (attachment_.said_goodbye && attachment_.heard_goodbye)
		attachment_.control->close();
}

} // namespace c2link::detail
