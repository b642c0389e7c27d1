// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "channel_core.h"

namespace c2link::detail {
namespace {

// A segment that only grants credits uses none. Each grants at least half of the receive depth and
// is posted again before those are used, so no more than two can be waiting.
constexpr uint32_t receives_for_credits = 2;
// One send for a control segment, and one for a write to the peer's mailbox.
constexpr uint32_t extra_sends = 2;
// How often a channel frees the memory that its messages no longer need.
constexpr Duration review_interval = std::chrono::seconds(1);

// Writing long messages takes a few more work requests and buffers, and locks memory later on.
// That must not fail a channel which would have worked without it.
bool may_write_long_messages(const Reactor &reactor, const ChannelOptions &options)
{
	constexpr uint32_t deepest = 256;
	constexpr uint32_t largest_buffer = 64 << 10;
	constexpr uint32_t least_max_message = 128 << 10;
	return std::max(options.send_depth, options.receive_depth) <= deepest &&
	       options.buffer_size <= largest_buffer && options.max_message >= least_max_message &&
	       reactor.locks_any_memory();
}

wire::ChannelParameters parameters_for(const ChannelOptions &options)
{
	for (const uint32_t depth : {options.send_depth, options.receive_depth})
		require(depth >= 1 && depth <= wire::max_depth,
			"send_depth and receive_depth must be from 1 to 4096");
	require(options.buffer_size >= wire::min_buffer_size, "buffer_size must be at least 64");
	const uint32_t max_message = std::max(options.max_message, options.buffer_size);
	require(max_message <= wire::max_message,
		"buffer_size and max_message must be at most 1 GiB");
	return {static_cast<uint16_t>(options.receive_depth), options.buffer_size, max_message};
}

} // namespace

ChannelCore::ChannelCore(Reactor &reactor, Channel &self, Channel::Handlers handlers,
			 const ChannelOptions &options)
	: ConnectionCore(reactor, Layer::channel, options.connection), self_(self),
	  handlers_(std::move(handlers)), send_depth_(options.send_depth),
	  local_(parameters_for(options)),
	  writes_long_messages_(may_write_long_messages(reactor, options)),
	  max_message_(local_.max_message),
	  pool_(std::make_shared<ChannelPool>(send_depth_, extra_sends + receives(),
					      local_.buffer_size)),
	  staging_(reactor.budget()),
	  sends_(pool_, send_depth_, staging_,
		 [this](const SendQueue::Segment &segment) { return try_post(segment); }),
	  receives_(*pool_, local_.receive_depth, local_.max_message), mailbox_(*pool_, mail_slot())
{
	pool_->on_buffer_dropped = [this] {
		if (writer_ == Writer::refused)
			wake_writer_.soon();
	};
}

// A segment that only offers or vacates landing buffers uses no credit either. Each of those that
// are waiting holds at least one of the buffers back from this end.
uint32_t ChannelCore::receives() const
{
	return local_.receive_depth + receives_for_credits +
	       (writes_long_messages_ ? wire::landing_buffers : 0);
}

void ChannelCore::release() noexcept
{
	pool_->on_buffer_dropped = nullptr;
	ConnectionCore::release();
}

void ChannelCore::set_peer_parameters(const wire::ChannelParameters &peer)
{
	max_message_ = std::min(local_.max_message, peer.max_message);
	credits_ = {local_.receive_depth, peer.receive_depth, is_passive()};
	const uint32_t segment = std::min(local_.buffer_size, peer.buffer_size);
	sends_.set_segment_size(segment);
	// A receiver that pauses then takes no less into its landing buffers than its credits hold.
	const size_t quarter = size_t{segment} * peer.receive_depth / wire::landing_buffers;
	if (writes_long_messages_)
		staging_.enable(std::max<size_t>(segment, quarter),
				std::min(max_message_, wire::max_landing_size));
}

std::vector<std::byte> ChannelCore::prepare(Link &link)
{
	const uint32_t writes = writes_long_messages_ ? wire::landing_buffers : 0;
	link.create_queues(send_depth_ + extra_sends + writes, receives());
	pool_->register_with(link);
	std::vector<Work> buffers;
	for (uint32_t slot = mail_slot() + 1; buffers.size() < receives(); slot++)
		buffers.push_back(receives_.buffer(slot));
	link.receive(buffers);
	return wire::encode(local_, options().private_data);
}

Bytes ChannelCore::read_answer(Bytes private_data, bool accepted)
{
	if (!accepted && !wire::has_parameters(private_data))
		return {};
	const wire::ParsedPrivateData answer = wire::parse_private_data(private_data);
	if (accepted)
		set_peer_parameters(answer.parameters);
	return answer.private_data;
}

void ChannelCore::report(const Status &status)
{
	if (status.state == State::closed) {
		staging_.release();
		landing_ = {};
		// The peer's `done` covers sends that our device has yet to complete.
		const Reason outcome = closing_.peer_done() ? Reason::ok : status.reason;
		for (const uint64_t tag : sends_.abandon())
			call(handlers_.on_sent, self_, tag, outcome);
	}
	transmit();
	call(handlers_.on_status, self_, status);
}

// Only the peer's `done` proves delivery. Once it has come, nothing can be lost any more.
void ChannelCore::ended(Reason reason, const std::string &detail, Bytes private_data)
{
	if (closing_.peer_done())
		end(closing_.reason());
	else
		ConnectionCore::ended(reason, detail, private_data);
}

void ChannelCore::close()
{
	if (state() != State::connected) {
		abort();
	} else if (!closing_.has_begun()) {
		closing_.begin();
		end_unless_done_in_time();
		resume();
		transmit();
	}
}

void ChannelCore::review_later()
{
	if (!review_.pending())
		review_.start(review_interval);
}

void ChannelCore::review()
{
	receives_.review();
	if (sends_.review())
		review_later();
	transmit();
}

// Sending

Reason ChannelCore::why_not_open() const
{
	if (state() == State::closed || closing_.has_begun() || is_aborting())
		return Reason::closed;
	return state() == State::connected ? Reason::ok : Reason::not_connected;
}

Reason ChannelCore::ask_for_room()
{
	if (const Reason reason = why_not_open(); reason != Reason::ok)
		return reason;
	if (sends_.has_room())
		return Reason::ok;
	writer_ = Writer::refused;
	return Reason::would_block;
}

Reason ChannelCore::send(Bytes message, uint64_t tag)
{
	if (message.size() > max_message_)
		return Reason::too_large;
	if (const Reason reason = ask_for_room(); reason != Reason::ok)
		return reason;
	note_message(message.size());
	sends_.push(message, tag);
	note_room_taken();
	return Reason::ok;
}

// The limit is this end's own, so that no peer can make this throw.
std::optional<Buffer> ChannelCore::acquire(size_t size)
{
	require(size <= std::max(local_.max_message, wire::max_landing_size),
		"a buffer holds at most 1 MiB, or this end's max_message if that is more");
	if (ask_for_room() != Reason::ok)
		return std::nullopt;
	Buffer buffer = sends_.lend(size);
	note_room_taken();
	return buffer;
}

Reason ChannelCore::send(Buffer &buffer, size_t size, uint64_t tag)
{
	require(sends_.has_lent(buffer), "the buffer has been sent, or is from another channel");
	if (size > buffer.bytes().size() || size > max_message_)
		return Reason::too_large;
	if (const Reason reason = why_not_open(); reason != Reason::ok)
		return reason;
	note_message(size);
	sends_.push(buffer, size, tag);
	// If the message was copied out of a staging buffer, that is free again.
	if (writer_ == Writer::refused && sends_.has_room())
		wake_writer_.soon();
	note_room_taken();
	return Reason::ok;
}

void ChannelCore::note_message(size_t size)
{
	if (size <= sends_.segment_size())
		return;
	staging_.note_message(size);
	request_landing();
	review_later();
}

void ChannelCore::note_room_taken()
{
	if (writer_ == Writer::has_room && !sends_.has_room())
		writer_ = Writer::out_of_room;
}

void ChannelCore::announce_writable()
{
	if (writer_ != Writer::has_room && sends_.has_room() && why_not_open() == Reason::ok) {
		writer_ = Writer::has_room;
		call(handlers_.on_writable, self_);
	}
}

void ChannelCore::mail(Remote mailbox, const wire::Mail &mail)
{
	mailbox_.write(mailbox, mail);
	transmit();
}

void ChannelCore::transmit()
{
	if (!link() || state() != State::connected)
		return;
	// This goes first, since messages would leave it no credit.
	request_landing();
	sends_.transmit();
	if (!control_slot_busy_)
		transmit_control();
	mailbox_.transmit(*link());
}

void ChannelCore::request_landing()
{
	if (!staging_.has_request() || control_slot_busy_ || !credits_.can_send() ||
	    closing_.has_begun())
		return;
	wire::encode_size(staging_.take_request(*link()), pool_->payload(control_slot()));
	post_control(Kind::request, wire::size_payload);
	// The staging buffers have gone, and may have been all that the program waited for.
	wake_writer_.soon();
}

// Control segments carry no message: they grant credits or landing buffers, or close the channel.
void ChannelCore::transmit_control()
{
	const bool has_news = landing_.has_news() && !closing_.peer_ended();
	if (const auto offer = has_news ? landing_.take_offer() : std::nullopt) {
		wire::encode_offer(*offer, pool_->payload(control_slot()));
		post_control(Kind::offer, wire::offer_size);
	} else if (const auto kind = credits_.can_send() && sends_.has_posted_all()
					     ? closing_.take_segment(is_passive())
					     : std::nullopt) {
		post_control(*kind);
	} else if (credits_.has_ungranted() || has_news) {
		post_control(Kind::credit);
	}
}

void ChannelCore::post_control(Kind kind, uint32_t size)
{
	control_slot_busy_ = true;
	link()->send(frame(kind, control_slot(), size));
}

bool ChannelCore::try_post(const SendQueue::Segment &segment)
{
	if (!credits_.can_send() || (segment.staging_slot && !staging_.can_post()))
		return false;
	if (segment.staging_slot) {
		const Kind kind =
			segment.kind == Kind::first ? Kind::first_placed : Kind::more_placed;
		wire::encode_size(segment.size, pool_->payload(segment.slot));
		staging_.post(*link(), *segment.staging_slot, segment.size,
			      frame(kind, segment.slot, wire::size_payload, segment.message_size));
	} else {
		link()->send(frame(segment.kind, segment.slot, segment.size, segment.message_size));
	}
	return true;
}

// Puts a header before the slot's payload, with all that there is to grant.
Work ChannelCore::frame(Kind kind, uint32_t slot, uint32_t size, uint32_t message_size)
{
	const auto bytes = pool_->segment(slot).first(wire::header_size + size);
	wire::encode({kind, credits_.send(kind), message_size, landing_.take_vacated()}, bytes);
	return {slot, bytes, pool_->key()};
}

void ChannelCore::sent(uint32_t slot)
{
	std::optional<uint64_t> tag;
	if (slot == control_slot())
		control_slot_busy_ = false;
	else if (slot == mail_slot())
		mailbox_.complete();
	else
		tag = sends_.complete(slot);
	transmit();
	if (tag)
		call(handlers_.on_sent, self_, *tag, Reason::ok);
	if (slot < control_slot())
		announce_writable();
}

// Receiving

void ChannelCore::received(uint32_t slot, uint32_t length)
{
	try {
		admit(slot, length);
	} catch (const Error &error) {
		end(error.reason(), error.what());
		return;
	}
	// What waited for these credits need not wait for the program's handlers too.
	if (!sends_.has_posted_all())
		transmit();
	// The first segment may arrive before rdma_cm's ESTABLISHED event.
	if (state() != State::connected)
		established({});
	deliver();
}

void ChannelCore::admit(uint32_t slot, uint32_t length)
{
	const wire::Header header = wire::parse_header(pool_->segment(slot).first(length));
	const Bytes payload = pool_->payload(slot).first(length - wire::header_size);
	credits_.receive(header);
	staging_.vacate(header.vacated);
	if (header.kind == Kind::offer)
		staging_.take_offer(*link(), wire::parse_offer(payload));
	if (Credits::uses_credit(header.kind))
		receives_.push({header, slot, payload});
	else
		link()->receive(std::array{receives_.buffer(slot)});
}

void ChannelCore::resume()
{
	if (std::exchange(paused_, false) && !receives_.empty())
		resumption_.soon();
}

void ChannelCore::deliver()
{
	// No message follows the peer's `end`, so a pause has nothing more to hold back.
	while (link() && state() == State::connected && (!paused_ || closing_.peer_ended()) &&
	       !receives_.empty()) {
		try {
			consume(receives_.pop());
		} catch (const Error &error) {
			end(error.reason(), error.what());
		}
	}
	if (receives_.holds_heap())
		review_later();
	if (link())
		credits_.add_receives(receives_.repost(*link()));
	transmit();
}

void ChannelCore::consume(const ReceiveQueue::Segment &segment)
{
	closing_.read(segment.header.kind);
	switch (segment.header.kind) {
	case Kind::request: {
		const uint32_t size = wire::parse_size(segment.payload);
		wire::expect(size <= std::min(max_message_, wire::max_landing_size),
			     "the peer asked for landing buffers that are too large");
		landing_.resize(*link(), size);
		break;
	}
	case Kind::end:
		wire::expect(receives_.is_between_messages(), wire::out_of_turn);
		close();
		break;
	case Kind::done:
		// The acceptor leaves the disconnect to the caller, which awaits its answer.
		if (!is_passive())
			end(closing_.reason());
		break;
	default:
		consume_data(segment);
	}
}

void ChannelCore::consume_data(const ReceiveQueue::Segment &segment)
{
	const Kind kind = segment.header.kind;
	const bool placed = kind == Kind::first_placed || kind == Kind::more_placed;
	const Bytes bytes =
		placed ? landing_.oldest(wire::parse_size(segment.payload)) : segment.payload;
	const std::optional<Bytes> message =
		kind == Kind::first || kind == Kind::first_placed
			? receives_.start_message(segment.header.message_size, bytes)
			: receives_.continue_message(bytes);
	if (message)
		call(handlers_.on_message, self_, *message);
	if (placed)
		landing_.vacate_oldest();
}

} // namespace c2link::detail
