// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "iwarp/requester.h"

namespace c2::emu::iwarp {
namespace {

// Enough to fill a system call; the rest wait in the send queue, where they cost nothing.
constexpr u32 max_unsent = 64;

Opcode send_opcode(const Request &request)
{
	if (request.immediate)
		return request.solicited ? Opcode::send_solicited_immediate
					 : Opcode::send_immediate;
	if (request.invalidates)
		return request.solicited ? Opcode::send_solicited_invalidate
					 : Opcode::send_invalidate;
	return request.solicited ? Opcode::send_solicited : Opcode::send;
}

// The peer sees the first segment; the response is spread over all of them here.
Segment visible_sink(const Buffer &sink)
{
	return sink.count ? sink.segments[0] : Segment{};
}

Status remote_status(Cause cause)
{
	if (is_protection_fault(cause))
		return Status::remote_access_error;
	if (cause == Cause::no_buffer)
		return Status::rnr_retries_exceeded;
	return cause == Cause::local_catastrophe ? Status::remote_operation_error
						 : Status::remote_invalid_request;
}

} // namespace

bool Requester::has_room_for(Operation operation) const
{
	return unsent_ < max_unsent && (operation == Operation::send ||
					operation == Operation::write || questions_.size() < ord_);
}

void Requester::post(const Request &request, u64 tag)
{
	if (request.operation == Operation::send)
		post_send(request, tag);
	else if (request.operation == Operation::write)
		post_write(request, tag);
	else
		post_question(request, tag);
}

void Requester::post_ready_read(u32 stag)
{
	Message &message = writer_.add(Opcode::read_request);
	message.add_control(bytes_of(ReadRequest{.sink_stag = stag, .source_stag = stag}));
	questions_.push({no_request, message.sequence});
}

Message &Requester::add(Opcode opcode, u64 tag, bool completes)
{
	++unsent_;
	return writer_.add(
		opcode, completes ? Message::Role::last_of_request : Message::Role::request, tag);
}

void Requester::post_send(const Request &request, u64 tag)
{
	Message &message = add(send_opcode(request), tag, true);
	message.data.assign(request.buffer);
	if (request.immediate)
		message.stag = std::bit_cast<Be<u32>>(*request.immediate);
	else if (request.invalidates)
		message.stag = request.stag;
}

void Requester::post_write(const Request &request, u64 tag)
{
	Message &message = add(Opcode::write, tag, !request.immediate);
	message.stag = request.stag;
	message.offset = request.address;
	message.data.assign(request.buffer);
	if (request.immediate)
		add(request.solicited ? Opcode::immediate_solicited : Opcode::immediate, tag, true)
			.add_control(
				bytes_of(ImmediateData{*request.immediate, request.buffer.length}));
}

void Requester::post_question(const Request &request, u64 tag)
{
	const bool atomic = request.operation != Operation::read;
	Message &message = add(atomic ? Opcode::atomic_request : Opcode::read_request, tag, false);
	const Segment sink = visible_sink(request.buffer);
	if (request.operation == Operation::read)
		message.add_control(
			bytes_of(ReadRequest{sink.stag, sink.address, request.buffer.length,
					     request.stag, request.address}));
	else if (request.operation == Operation::fetch_add)
		message.add_control(bytes_of(
			AtomicRequest{AtomicRequest::fetch_add, message.sequence, request.stag,
				      request.address, request.compare_or_add, 0, 0, ~u64{0}}));
	else
		message.add_control(bytes_of(AtomicRequest{
			AtomicRequest::compare_swap, message.sequence, request.stag,
			request.address, request.swap, ~u64{0}, request.compare_or_add, ~u64{0}}));
	questions_.push({tag, message.sequence, atomic, request.invalidates})
		.sink.assign(request.buffer);
}

void Requester::message_sent(const Message &message)
{
	--unsent_;
	const bool completes = message.role == Message::Role::last_of_request;
	if (acknowledged_)
		unacknowledged_.push({message.tag, completes});
	else if (completes)
		user_.request_done(message.tag);
}

std::unexpected<Cause> Requester::fail_question(Status status, Cause cause)
{
	question_failure_ = status;
	return std::unexpected(cause);
}

Check Requester::begin_response(const FrameHeader &header)
{
	if (questions_.empty())
		return std::unexpected(Cause::unexpected_opcode);
	const Question &read = questions_.front();
	if (read.atomic)
		return fail_question(Status::bad_response, Cause::unexpected_opcode);

	const u32 missing = read.sink.length - read.received;
	const Segment sink = visible_sink(read.sink);
	if (header.payload && header.stag != sink.stag)
		return fail_question(Status::bad_response, Cause::tagged_bad_stag);
	if ((header.payload && header.offset != sink.address + read.received) ||
	    header.payload > missing || (header.last && header.payload != missing))
		return fail_question(Status::bad_response, Cause::tagged_out_of_bounds);
	return {};
}

Check Requester::locate_response(u32 offset, u32 length, Scatter &out)
{
	const Question &question = questions_.front();
	if (user_.memory().locate_part(question.sink, question.received + offset, length,
				       Use::local_write, &out) != Fault::none)
		return fail_question(Status::out_of_bounds, Cause::local_catastrophe);
	return {};
}

Check Requester::end_response(const FrameHeader &header)
{
	Question &read = questions_.front();
	read.received += header.payload;
	if (!header.last)
		return {};
	if (read.invalidates &&
	    user_.memory().invalidate(visible_sink(read.sink).stag, false) != Fault::none)
		return fail_question(Status::bad_stag, Cause::local_catastrophe);
	if (read.tag != no_request)
		user_.request_done(read.tag);
	questions_.pop();
	return {};
}

Check Requester::take(const AtomicResponse &response)
{
	if (questions_.empty())
		return std::unexpected(Cause::unexpected_opcode);
	if (!questions_.front().atomic || questions_.front().sequence != response.id)
		return fail_question(Status::bad_response, Cause::unexpected_opcode);

	const u64 original = response.original;
	Scatter place;
	if (const Check found = locate_response(0, sizeof original, place); !found)
		return found;
	place.fill(bytes_of(original).data());
	user_.request_done(questions_.front().tag);
	questions_.pop();
	return {};
}

Check Requester::take(const Acknowledgement &acknowledgement)
{
	u32 news = acknowledgement.messages - acknowledged_count_;
	if (!acknowledged_ || news > unacknowledged_.size())
		return std::unexpected(Cause::unexpected_opcode);
	acknowledged_count_ += news;
	for (; news; --news, unacknowledged_.pop())
		if (unacknowledged_.front().completes)
			user_.request_done(unacknowledged_.front().tag);
	return {};
}

void Requester::blame(Ending &ending, const std::optional<UntaggedHeader> &offender)
{
	const bool terminated = ending.kind == Ending::Kind::terminate_received;
	if (question_failure_) {
		ending.culprit = questions_.front().tag;
		ending.status = *question_failure_;
	} else if (acknowledged_) {
		if (!unacknowledged_.empty())
			ending.culprit = unacknowledged_.front().tag;
		else if (unsent_ && !writer_.idle())
			ending.culprit = writer_.first().tag;
		// The peer acknowledges all that it carried out before it terminates. Otherwise the
		// oldest request is to blame, which may be one that only lacks its response.
		if (!questions_.empty() &&
		    (!ending.culprit || (!terminated && questions_.front().tag < ending.culprit)))
			ending.culprit = questions_.front().tag;
		ending.status = terminated ? remote_status(ending.cause) : Status::retries_exceeded;
	} else if (terminated) {
		ending.status = remote_status(ending.cause);
		if (!offender || offender->queue != queue_of(Opcode::read_request))
			return;
		for (std::size_t index = 0; index < questions_.size(); ++index)
			if (questions_[index].sequence == offender->sequence)
				ending.culprit = questions_[index].tag;
	}
}

} // namespace c2::emu::iwarp
