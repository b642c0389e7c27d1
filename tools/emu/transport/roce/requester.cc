// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/roce/requester.h"

namespace c2::emu::roce {
namespace {

using namespace std::chrono_literals;

// A Read's responses come without acknowledgements, so the window could not hold them back. A long
// Read is therefore asked for in parts.
constexpr u32 read_part_packets = QpWindow::packets / 2;
// Within a long message, so that the window keeps moving.
constexpr u32 ack_request_interval = 32;
// About 17 ms. An emulated peer may have to wait for a core, and real adapters have a floor too.
constexpr u8 shortest_timeout = 12;
// RNR retries slow down to this, so that a QP that waits long does not take a core.
constexpr unsigned max_rnr_doublings = 7;
constexpr Duration shortest_rnr_wait = 10us;
// A peer sends one NAK for each gap. If that or the repeated packet is lost too, only the timeout
// would tell. So for a while after a NAK, a silence of a fraction of the timeout is probed.
constexpr Duration lossy_time = 1s;
constexpr int probe_time_divisor = 64;
constexpr u8 most_probes = 2;

Status status_of_nak(u8 nak)
{
	switch (nak) {
	case syndrome::invalid_request:
		return Status::remote_invalid_request;
	case syndrome::remote_access_error:
		return Status::remote_access_error;
	case syndrome::remote_operation_error:
		return Status::remote_operation_error;
	default:
		return Status::bad_response;
	}
}

// Flush and Atomic Write do not count against the read depths.
bool holds_resource(Kind kind)
{
	return kind == Kind::read || is_atomic(kind);
}

} // namespace

Requester::Requester(Connection &connection)
	: connection_(connection), qp_(connection.qp),
	  window_(connection.port.window(), [this] { transmit(); }),
	  timeout_(connection.port.loop(), [this] { check_timeout(); }),
	  probe_timer_(connection.port.loop(), [this] { probe(); }),
	  rnr_wait_(connection.port.loop(), [this] { transmit(); })
{
	begin();
}

void Requester::begin()
{
	if (idle())
		unacknowledged_ = next_ = unsent_ = end_ =
			first_sequence(qp_.attributes().send_psn);
}

void Requester::stop()
{
	messages_.clear();
	reads_.clear();
	current_ = awaited_responses_ = 0;
	unacknowledged_ = next_ = unsent_ = end_;
	window_.close();
	timeout_.stop();
	probe_timer_.stop();
	rnr_wait_.stop();
}

// Sending.

Result<Transport::Start> Requester::start(const WorkRequest &request, u64 tag)
{
	const Operation &operation = *request.operation;
	if (request.buffer.length > max_message) {
		qp_.diagnosis().blame(message_too_long());
		return refuse(Status::total_length_too_large);
	}
	if (operation.local_access == Access::local_write && !qp_.attributes().ord)
		return refuse(Status::no_read_resources);
	// What the window cannot take soon stays in the host's queue.
	if (end_ - next_ >= QpWindow::packets)
		return Transport::Start::blocked;

	Message &message = messages_.extend();
	message.assign(request, tag, end_, connection_.path_mtu());
	qp_.diagnosis().departed(request.summary(), psn_of(end_));
	end_ = message.end();
	awaited_responses_ += operation.has_response();
	return Transport::Start::started;
}

void Requester::transmit()
{
	const bool was_quiet = next_ == unacknowledged_;
	const Sequence before = next_;
	while (next_ != end_ && !rnr_wait_.running() && send_next())
		;
	if (next_ == before)
		return;
	if (was_quiet)
		restart_timeout();
	qp_.unblock();
}

// Returns whether it has sent a packet.
bool Requester::send_next()
{
	const Message &message = messages_[current_];
	Packet packet = message.headers_at(next_);
	const bool takes_resource = holds_resource(packet.kind) && next_ == unsent_;
	if ((takes_resource && reads_.size() >= qp_.attributes().ord) || !window_.admit())
		return false;

	const Sequence end = end_of_request(message, next_);
	if (packet.kind == Kind::read) {
		packet.address += message.offset_at(next_);
		packet.length = message.offset_at(end - 1) + message.size_at(end - 1) -
				message.offset_at(next_);
	}
	window_.sent(u32(end - next_));
	packet.ack_request = packet.last || end % ack_request_interval == 0 || window_.is_full();
	if (!connection_.send(packet, message, next_)) {
		// The buffer's region has ended since the request began. Earlier ones finish first.
		window_.rewind_and_probe();
		if (current_ == 0)
			fail(Status::out_of_bounds);
		qp_.diagnosis().take_blame();
		return false;
	}

	if (next_ < unsent_)
		++connection_.count(Counter::retransmitted_packets);
	if (takes_resource)
		reads_.push(end);
	next_ = end;
	unsent_ = larger(unsent_, end);
	current_ += end == message.end();
	return true;
}

// Where the sequence numbers end that the request packet at `sequence` takes.
Sequence Requester::end_of_request(const Message &message, Sequence sequence) const
{
	if (message.headers.kind != Kind::read)
		return sequence + 1;
	return smaller(message.start + round_up(sequence - message.start + 1, read_part_packets),
		       message.end());
}

// Responses.

bool Requester::receive(const Packet &response)
{
	const Sequence sequence = sequence_of(response.psn, unacknowledged_);
	// A sequence error names the packet that the responder expects, which may be a new one.
	const bool names_next =
		response.kind == Kind::acknowledge && response.syndrome == syndrome::sequence_error;
	if (sequence >= unsent_ + names_next)
		return false;
	if (sequence < unacknowledged_)
		return true;

	if (response.service == Service::manufacturer)
		explanation_ = {sequence, FindingKind(u8(response.msn))};
	else if (response.kind == Kind::acknowledge)
		take_acknowledgement(response, sequence);
	else
		take_response(response, sequence);
	return true;
}

void Requester::take_acknowledgement(const Packet &packet, Sequence sequence)
{
	const u8 type = packet.syndrome & syndrome::type_mask;
	if (type == syndrome::ack) {
		acknowledge_before(sequence + 1);
		return;
	}
	if (type == syndrome::rnr_nak)
		++connection_.count(Counter::rnr_naks_received);
	else if (packet.syndrome == syndrome::sequence_error)
		++connection_.count(Counter::packet_seq_err);

	if (!acknowledge_before(sequence))
		return;
	if (type == syndrome::rnr_nak) {
		wait_for_receiver(packet.syndrome & ~syndrome::type_mask);
	} else if (packet.syndrome == syndrome::sequence_error) {
		retry_after_loss();
	} else {
		if (explanation_.first == sequence)
			qp_.diagnosis().blame_as_peer_says(explanation_.second);
		fail(status_of_nak(packet.syndrome));
	}
}

void Requester::take_response(const Packet &packet, Sequence sequence)
{
	if (!acknowledge_before(sequence))
		return;
	const Status status = place_response(messages_.front(), packet, sequence);
	if (status == Status::ok)
		advance_to(sequence + 1);
	else
		fail(status);
}

// A response's place in its message is not checked: one to a repeated Read starts anew.
Status Requester::place_response(const Message &message, const Packet &packet, Sequence sequence)
{
	const Kind request = message.headers.kind;
	const Kind expected = is_atomic(request) ? Kind::atomic_acknowledge : Kind::read_response;
	const ByteView data = is_atomic(request) ? bytes_of(packet.original) : packet.payload;
	const u32 size = message.has_payload() ? 0 : message.size_at(sequence);
	if (!needs_response(request) || packet.kind != expected || data.size() != size ||
	    (packet.syndrome & syndrome::type_mask) != syndrome::ack)
		return Status::bad_response;

	place_.clear();
	if (qp_.memory().locate_part(message.buffer, message.offset_at(sequence), size,
				     Access::local_write, &place_) != AccessError::none)
		return Status::out_of_bounds;
	place_.fill(data.data());
	connection_.count(Counter::rx_bytes) += size;
	if (sequence + 1 == message.end() && message.operation->invalidates() &&
	    (!message.buffer.count ||
	     qp_.memory().invalidate(message.buffer.segments[0].stag, false) != AccessError::none))
		return Status::bad_stag;
	return Status::ok;
}

// The responder has carried out all that comes before `sequence`. Returns false if a response
// among that has been lost, and must be asked for again.
bool Requester::acknowledge_before(Sequence sequence)
{
	while (unacknowledged_ < sequence) {
		const Message &oldest = messages_.front();
		if (oldest.operation->has_response()) {
			retry_after_loss();
			return false;
		}
		advance_to(smaller(sequence, oldest.end()));
	}
	return true;
}

// `sequence` lies within the oldest message, or at its end.
void Requester::advance_to(Sequence sequence)
{
	window_.acknowledged(u32(sequence - unacknowledged_));
	unacknowledged_ = sequence;
	next_ = larger(next_, sequence);
	rewound_ = false;
	retries_ = probes_ = rnr_naks_ = 0;
	rnr_wait_.stop();
	restart_timeout();
	if (!reads_.empty() && reads_.front() == sequence)
		reads_.pop();

	const Message &oldest = messages_.front();
	if (sequence != oldest.end())
		return;
	++connection_.count(Counter::tx_messages);
	if (oldest.has_payload())
		connection_.count(Counter::tx_bytes) += oldest.buffer.length;
	const bool has_response = oldest.operation->has_response();
	awaited_responses_ -= has_response;
	const u64 tag = oldest.tag;
	messages_.pop();
	current_ -= current_ > 0;
	qp_.complete_request(tag);
	if (has_response)
		qp_.expect_reply();
	qp_.unblock();
}

// Retries.

void Requester::rewind()
{
	next_ = unacknowledged_;
	current_ = 0;
	rewound_ = true;
}

// Each packet that was in flight behind the lost one may bring the same news again.
void Requester::retry_after_loss()
{
	if (rewound_ || unacknowledged_ == unsent_ || !use_retry())
		return;
	lossy_until_ = Clock::now() + lossy_time;
	rewind();
	window_.rewind_after_loss();
}

void Requester::wait_for_receiver(u8 timer_code)
{
	if (rnr_wait_.running())
		return;
	const u8 allowed = qp_.attributes().rnr_retry;
	if (allowed < endless_rnr_retry && rnr_naks_ >= allowed) {
		fail(Status::rnr_retries_exceeded);
		return;
	}
	const Duration backoff = shortest_rnr_wait * (1 << rnr_naks_);
	rnr_wait_.start(larger(rnr_interval(timer_code), backoff));
	rnr_naks_ = smaller(rnr_naks_ + 1, max_rnr_doublings);
	retries_ = 0;
	rewind();
	window_.rewind_and_probe();
}

void Requester::restart_timeout()
{
	const u8 code = qp_.attributes().timeout;
	if (!code || next_ == unacknowledged_)
		return;
	const Duration timeout = ack_timeout(larger(code, shortest_timeout));
	const Clock::time_point now = Clock::now();
	deadline_ = now + timeout;
	if (!timeout_.running())
		timeout_.start(timeout);
	if (now < lossy_until_ && probes_ < most_probes)
		probe_timer_.start(timeout / probe_time_divisor);
}

// A probe is no retry: it counts neither against retry_cnt, nor does it move the deadline.
void Requester::probe()
{
	if (next_ == unacknowledged_ || rnr_wait_.running())
		return;
	++probes_;
	const Clock::time_point deadline = deadline_;
	rewind();
	window_.rewind_and_probe();
	transmit();
	deadline_ = deadline;
}

void Requester::check_timeout()
{
	if (next_ == unacknowledged_ || !qp_.attributes().timeout)
		return;
	if (const Duration left = deadline_ - Clock::now(); left > Duration::zero()) {
		timeout_.start(left);
		return;
	}
	++connection_.count(Counter::local_ack_timeout_err);
	if (!use_retry())
		return;
	rewind();
	window_.rewind_after_loss();
	window_.rewind_and_probe();
	transmit();
}

bool Requester::use_retry()
{
	if (retries_ >= qp_.attributes().retry_count) {
		qp_.diagnosis().blame(explain_silence());
		fail(Status::retries_exceeded);
		return false;
	}
	++retries_;
	return true;
}

Reason Requester::explain_wait()
{
	if (idle())
		return {};
	const bool moved = std::exchange(waited_at_, unacknowledged_) != unacknowledged_ &&
			   unacknowledged_ != messages_.front().start;
	if (rnr_naks_)
		return {FindingKind::no_receive, "the peer has no receive posted"};
	return moved ? Reason{} : explain_silence();
}

Reason Requester::explain_silence() const
{
	const QpAttributes &attributes = qp_.attributes();
	const u32 mtu = connection_.port.mtu();
	if (attributes.path_mtu > mtu && messages_.front().buffer.length > mtu)
		return because(FindingKind::mtu_mismatch,
			       "the QP's path_mtu is {}, and the port's active_mtu only {}",
			       attributes.path_mtu, mtu);
	return because(FindingKind::no_answer,
		       "QP {:#x} at {} has not acknowledged PSN {:#x} (timeout {}, retry_cnt {})",
		       attributes.peer_qp, text_of(attributes.path.destination),
		       psn_of(unacknowledged_), attributes.timeout, attributes.retry_count);
}

// The oldest request fails.
void Requester::fail(Status status)
{
	qp_.fail(messages_.front().tag, status);
}

} // namespace c2::emu::roce
