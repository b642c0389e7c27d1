// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/roce/responder.h"

#include <algorithm>
#include <atomic>

namespace c2::emu::roce {
namespace {

// More than a c2 peer can have asked for.
constexpr u32 response_packets_per_turn = 2 * QpWindow::packets;
// A request that finds so many responses waiting is dropped, and the peer will send it again.
constexpr std::size_t max_responses = 4 * limits::read_depth;

constexpr auto invalid = std::unexpected(Refusal::invalid_request);
constexpr auto denied = std::unexpected(Refusal::access_error);

// How a refusal ends the connection (InfiniBand, volume 1, section 9.9.3). The host learns of it
// from the receive that the message has met, or else from an event.
struct Failure {
	u8 syndrome;
	std::optional<Status> receive_status;
	AsyncEvent event = AsyncEvent::responder_fatal;
};

Failure failure_of(Refusal refusal)
{
	switch (refusal) {
	case Refusal::access_error:
		return {syndrome::remote_access_error, {}, AsyncEvent::responder_access_error};
	case Refusal::receive_too_short:
		return {syndrome::invalid_request, Status::total_length_too_large};
	case Refusal::bad_receive:
		return {syndrome::remote_operation_error, Status::out_of_bounds};
	case Refusal::cannot_invalidate:
		return {syndrome::remote_access_error, Status::access_violation};
	default:
		return {syndrome::invalid_request, {}, AsyncEvent::responder_invalid_request};
	}
}

} // namespace

Responder::Responder(Connection &connection)
	: connection_(connection), qp_(connection.qp), assembler_(connection),
	  expected_(first_sequence(qp_.attributes().receive_psn)), acknowledgeable_(expected_ - 1)
{
}

void Responder::receive(const Packet &request)
{
	const Sequence sequence = sequence_of(request.psn, expected_);
	if (sequence < expected_) {
		++connection_.count(Counter::duplicate_request);
		take_duplicate(request, sequence);
		return;
	}
	if (sequence > expected_ || responses_.size() >= max_responses) {
		if (!nak_sent_)
			latest_early_ = larger(latest_early_, sequence);
		return;
	}

	// A Read takes its data as its response leaves, and should not see what came after it.
	const auto is_read = [](const Response &response) {
		return response.request == Kind::read;
	};
	if (request.kind != Kind::read && std::ranges::any_of(responses_, is_read))
		send_responses();
	if (!qp_.is_ready())
		return;
	nak_sent_ = rnr_nak_due_ = false;
	if (const Verdict verdict = execute(request); !verdict)
		refuse_request(verdict.error());
}

// New requests.

Verdict Responder::execute(const Packet &request)
{
	if (!needs_response(request.kind))
		return assembler_.take(request).transform([&] {
			acknowledgeable_ = expected_;
			++expected_;
			msn_ += request.last;
			ack_due_ |= request.ack_request;
		});

	if (assembler_.in_message())
		return invalid;
	const Verdict verdict = request.kind == Kind::read    ? execute_read(request)
				: is_atomic(request.kind)     ? execute_atomic(request)
				: request.kind == Kind::flush ? execute_flush(request)
							      : execute_atomic_write(request);
	if (!verdict)
		return verdict;
	++msn_;
	++connection_.count(Counter::rx_messages);
	responses_.push_back(response_to(request, expected_));
	if (is_atomic(request.kind))
		responses_.back().original = atomics_[atomics_.size() - 1].original;
	expected_ = responses_.back().end;
	// The response acknowledges all that came before.
	ack_due_ = false;
	return {};
}

Responder::Response Responder::response_to(const Packet &request, Sequence sequence) const
{
	const u32 length = request.kind == Kind::read ? request.length : 0;
	return {request.kind, sequence, sequence + packet_count(length, connection_.path_mtu()),
		msn_, Segment{request.rkey, length, request.address}};
}

Verdict Responder::check_resources(u32 qp_flags) const
{
	const auto held = std::ranges::count_if(responses_, [](const Response &response) {
		return !response.repeated &&
		       (response.request == Kind::read || is_atomic(response.request));
	});
	if (!(qp_.attributes().flags & qp_flags) || held >= qp_.attributes().ird)
		return invalid;
	return {};
}

Verdict Responder::execute_read(const Packet &request)
{
	if (!check_resources(qp_flag::answer_reads) || request.length > max_message)
		return invalid;
	// An empty Read names no memory.
	if (request.length &&
	    qp_.memory().locate({request.rkey, request.length, request.address},
				Access::remote_read, nullptr) != AccessError::none)
		return denied;
	connection_.count(Counter::tx_bytes) += request.length;
	return {};
}

std::expected<u64 *, Refusal> Responder::locate_word(const Packet &request, Access access)
{
	if (request.address % sizeof(u64))
		return invalid;
	place_.clear();
	if (qp_.memory().locate({request.rkey, sizeof(u64), request.address}, access, &place_) !=
	    AccessError::none)
		return denied;
	if (u64 *word = place_.aligned_word())
		return word;
	return invalid;
}

Verdict Responder::execute_atomic(const Packet &request)
{
	if (!check_resources(qp_flag::atomic))
		return invalid;
	return locate_word(request, Access::remote_atomic).transform([&](u64 *word) {
		const std::atomic_ref target(*word);
		u64 original = request.compare;
		if (request.kind == Kind::fetch_add)
			original = target.fetch_add(request.swap_or_add);
		else
			target.compare_exchange_strong(original, request.swap_or_add);
		if (atomics_.size() == limits::read_depth)
			atomics_.pop();
		atomics_.push({expected_, original});
	});
}

Verdict Responder::execute_atomic_write(const Packet &request)
{
	if (!(qp_.attributes().flags & qp_flag::write) || request.length != sizeof(u64) ||
	    request.payload.size() != sizeof(u64))
		return invalid;
	return locate_word(request, Access::remote_write).transform([&](u64 *word) {
		std::atomic_ref(*word).store(from_bytes<u64>(request.payload));
	});
}

// Earlier Writes are in the host's memory already, so a fence is all that visibility takes. No
// region is persistent.
Verdict Responder::execute_flush(const Packet &request)
{
	if (!request.placement || request.selectivity > FlushOperands::whole_region)
		return invalid;
	const bool whole = request.selectivity == FlushOperands::whole_region;
	const AccessError error =
		qp_.memory().locate({request.rkey, whole ? 0 : request.length, request.address},
				    Access::remote_flush, nullptr);
	if (request.placement != FlushOperands::global_visibility ||
	    (error != AccessError::none && !(whole && error == AccessError::out_of_bounds)))
		return denied;
	full_barrier();
	return {};
}

// Duplicates are answered again, but only a Read is carried out again.

void Responder::take_duplicate(const Packet &request, Sequence sequence)
{
	if (!needs_response(request.kind)) {
		ack_due_ = true;
		return;
	}
	Response response = response_to(request, sequence);
	if (is_atomic(request.kind)) {
		std::size_t index = 0;
		while (index < atomics_.size() && atomics_[index].sequence != sequence)
			++index;
		if (index == atomics_.size())
			return;
		response.original = atomics_[index].original;
	}
	const bool answers_reads = qp_.attributes().flags & qp_flag::answer_reads;
	if (response.end <= expected_ && (request.kind != Kind::read || answers_reads))
		repeat(response);
}

void Responder::repeat(Response response)
{
	const auto place = std::ranges::upper_bound(responses_, response.next, {}, &Response::end);
	if (place != responses_.end() && place->next < response.end) {
		// It is waiting already, or is part of the way through, and then starts over.
		if (response.next < place->next && response.end == place->end) {
			response.repeated = place->repeated;
			*place = response;
		}
	} else if (responses_.size() < max_responses) {
		response.repeated = true;
		responses_.insert(place, response);
	}
}

// Answers.

bool Responder::answer()
{
	if (!send_responses())
		return false;
	if (std::exchange(rnr_nak_due_, false)) {
		++connection_.count(Counter::rnr_naks_sent);
		acknowledge(expected_, syndrome::rnr_nak | (qp_.attributes().rnr_timer & 31));
	} else if (latest_early_ >= expected_ && !nak_sent_) {
		++connection_.count(Counter::out_of_sequence);
		acknowledge(expected_, syndrome::sequence_error);
		nak_sent_ = true;
	} else if (ack_due_) {
		acknowledge(acknowledgeable_, syndrome::ack | syndrome::unlimited_credit);
	}
	latest_early_ = 0;
	return true;
}

// Returns whether all have been sent.
bool Responder::send_responses()
{
	auto response = responses_.begin();
	for (u32 budget = response_packets_per_turn; response != responses_.end() && budget;
	     --budget) {
		if (send_packet(*response)) {
			response += response->next == response->end;
		} else if (response->repeated) {
			++response;
		} else {
			// The region has ended since the Read came.
			expected_ = response->next;
			responses_.clear();
			refuse_request(Refusal::access_error);
			return true;
		}
	}
	responses_.erase(responses_.begin(), response);
	return responses_.empty();
}

bool Responder::send_packet(Response &response)
{
	Segment part = response.source;
	part.length = smaller(part.length, connection_.path_mtu());
	const Packet packet = {.kind = is_atomic(response.request) ? Kind::atomic_acknowledge
								   : Kind::read_response,
			       .first = !response.begun,
			       .last = response.next + 1 == response.end,
			       .psn = psn_of(response.next),
			       .msn = response.msn,
			       .original = response.original};
	if (!connection_.send(packet, part))
		return false;
	response.begun = true;
	++response.next;
	response.source.address += part.length;
	response.source.length -= part.length;
	return true;
}

// A NAK also acknowledges all that came before its packet.
void Responder::acknowledge(Sequence sequence, u8 syndrome)
{
	ack_due_ = false;
	connection_.send({.kind = Kind::acknowledge,
			  .psn = psn_of(sequence),
			  .syndrome = syndrome,
			  .msn = msn_});
}

void Responder::refuse_request(Refusal refusal)
{
	if (refusal == Refusal::no_receive) {
		rnr_nak_due_ = nak_sent_ = true;
		return;
	}
	send_responses();
	if (!qp_.is_ready())
		return;
	const Failure failure = failure_of(refusal);
	acknowledge(expected_, failure.syndrome);
	if (failure.receive_status)
		qp_.complete_receive({.status = *failure.receive_status});
	else
		qp_.post_event(failure.event);
	qp_.fail();
}

void Responder::stop()
{
	if (ack_due_ && responses_.empty())
		acknowledge(acknowledgeable_, syndrome::ack | syndrome::unlimited_credit);
	responses_.clear();
	ack_due_ = rnr_nak_due_ = false;
	latest_early_ = 0;
}

} // namespace c2::emu::roce
