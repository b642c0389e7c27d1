// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "channel_core.h"

#include <cstring>

namespace c2link::detail {
namespace {

// A segment that only grants credits uses none. Each grants at least half of the receive depth and
// is posted again before those are used, so no more than two can be waiting.
constexpr uint32_t receives_for_credits = 2;
// One send for a control segment, and one for a write to the peer's mailbox.
constexpr uint32_t extra_sends = 2;

// Landing buffers take a few more work requests and buffers, and lock memory later on. That must
// not fail a channel which would have worked without them.
bool may_place_messages(const Reactor &reactor, const ChannelOptions &options)
{
	constexpr uint32_t deepest = 256;
	constexpr uint32_t largest_buffer = 64 << 10;
	constexpr uint32_t least_max_message = 128 << 10;
	return std::max(options.send_depth, options.receive_depth) <= deepest &&
	       options.buffer_size <= largest_buffer && options.max_message >= least_max_message &&
	       reactor.locks_any_memory();
}

wire::ChannelParameters parameters_for(const Reactor &reactor, const ChannelOptions &options)
{
	for (const uint32_t depth : {options.send_depth, options.receive_depth})
		require(depth >= 1 && depth <= wire::max_depth,
			"send_depth and receive_depth must be from 1 to 4096");
	require(options.buffer_size >= wire::min_buffer_size, "buffer_size must be at least 64");
	const uint32_t max_message = std::max(options.max_message, options.buffer_size);
	require(max_message <= wire::max_message,
		"buffer_size and max_message must be at most 1 GiB");
	return {static_cast<uint16_t>(options.receive_depth), options.buffer_size, max_message,
		may_place_messages(reactor, options)};
}

bool uses_credit(wire::Header::Kind kind)
{
	return kind != wire::Header::Kind::credit && kind != wire::Header::Kind::landing;
}

// Under QEMU's TCG this takes half as long as memcpy() with its vector registers. On hardware, the
// two take the same time for a long message.
void copy_by_words(Bytes from, std::byte *to)
{
	constexpr size_t block = 32 * sizeof(uint64_t);
	for (; from.size() >= block; from = from.subspan(block), to += block) {
#pragma GCC unroll 32
		for (size_t offset = 0; offset < block; offset += sizeof(uint64_t)) {
			uint64_t word = 0;
			std::memcpy(&word, &from[offset], sizeof word);
			asm("" : "+r"(word)); // keeps the compiler from making vectors of them
			std::memcpy(to + offset, &word, sizeof word);
		}
	}
	std::ranges::copy(from, to);
}

void expect(bool condition, const char *fault)
{
	if (!condition)
		throw Error(Reason::protocol_error, fault);
}

} // namespace

ChannelCore::ChannelCore(Reactor &reactor, Channel &self, Channel::Handlers handlers,
			 const ChannelOptions &options)
	: ConnectionCore(reactor, Layer::channel, options.connection), self_(self),
	  handlers_(std::move(handlers)), send_depth_(options.send_depth),
	  local_(parameters_for(reactor, options)), remote_(local_),
	  pool_(make_pool(send_depth_, extra_sends + receives(), local_.buffer_size)),
	  in_flight_(send_depth_)
{
}

// A segment that only offers or vacates landing buffers uses no credit either. Each of those that
// are waiting holds at least one of the buffers back from the sender.
uint32_t ChannelCore::receives() const
{
	return local_.receive_depth + receives_for_credits +
	       (local_.places_messages ? wire::landing_buffers : 0);
}

std::shared_ptr<Pool> ChannelCore::make_pool(uint32_t send_slots, uint32_t other_slots,
					     uint32_t size)
{
	auto pool = std::make_shared<Pool>(send_slots, other_slots, size);
	pool->on_buffer_dropped = [this] {
		if (refused_)
			wake_writer_.soon();
	};
	return pool;
}

void ChannelCore::release() noexcept
{
	pool_->on_buffer_dropped = nullptr;
	if (staging_)
		staging_->on_buffer_dropped = nullptr;
	ConnectionCore::release();
}

// The acceptor starts with no credits, since on iWARP the caller must be the first to send.
void ChannelCore::set_peer_parameters(const wire::ChannelParameters &peer)
{
	remote_ = peer;
	may_offer_ = local_.places_messages && peer.places_messages;
	credits_ = is_passive() ? 0 : peer.receive_depth;
	if (is_passive())
		granted_ = local_.receive_depth;
	else
		ungranted_ = local_.receive_depth;
}

std::vector<std::byte> ChannelCore::prepare(Link &link)
{
	const uint32_t placements = local_.places_messages ? wire::landing_buffers : 0;
	link.create_queues(send_depth_ + extra_sends + placements, receives());
	key_ = link.register_local(pool_->memory());
	std::vector<Work> buffers;
	for (uint32_t slot = mail_slot() + 1; buffers.size() < receives(); slot++)
		buffers.push_back({slot, pool_->segment(slot), key_});
	link.receive(buffers);

	std::vector<std::byte> private_data = wire::encode(local_, options().private_data);
	const std::byte flags =
		(is_passive() ? wire::answers_done_flag : std::byte{0}) |
		(local_.places_messages ? wire::places_messages_flag : std::byte{0});
	const size_t limit = is_passive() ? link.limits().accept : link.limits().connect;
	if (flags != std::byte{0} && private_data.size() < limit) {
		private_data.push_back(flags);
		answers_done_ = is_passive();
	}
	return private_data;
}

Bytes ChannelCore::read_answer(Bytes private_data, bool accepted)
{
	if (!accepted && !wire::has_parameters(private_data))
		return {};
	const wire::ParsedPrivateData answer = wire::parse_private_data(private_data);
	if (accepted) {
		set_peer_parameters(answer.parameters);
		answers_done_ = !answer.answers_done;
	}
	return answer.private_data;
}

void ChannelCore::report(const Status &status)
{
	if (status.state == State::closed) {
		// The peer's `done` covers sends that our device has yet to complete.
		const Reason outcome = peer_done_ ? Reason::ok : status.reason;
		for (const uint64_t tag : std::exchange(tags_, {}))
			call(handlers_.on_sent, self_, tag, outcome);
	}
	transmit();
	call(handlers_.on_status, self_, status);
}

// Only the peer's `done` proves delivery. Once it has come, nothing can be lost any more.
void ChannelCore::ended(Reason reason, const std::string &detail, Bytes private_data)
{
	if (peer_done_)
		end_in_order();
	else
		ConnectionCore::ended(reason, detail, private_data);
}

void ChannelCore::end_in_order()
{
	end(closed_first_ ? Reason::closed : Reason::peer_closed);
}

void ChannelCore::close()
{
	if (state() != State::connected) {
		abort();
	} else if (closing_ == Closing::no) {
		closing_ = Closing::draining;
		closed_first_ = !peer_ended_;
		end_unless_done_in_time();
		resume();
		transmit();
	}
}

// Sending

Reason ChannelCore::refusal() const
{
	if (state() == State::closed || closing_ != Closing::no || is_aborting())
		return Reason::closed;
	if (state() != State::connected)
		return Reason::not_connected;
	return overflow_.empty() ? Reason::ok : Reason::would_block;
}

bool ChannelCore::ask_writable()
{
	refused_ |= !has_room();
	return writable();
}

Reason ChannelCore::send(Bytes message, uint64_t tag)
{
	if (message.size() > max_message())
		return Reason::too_large;
	if (const Reason reason = refusal(); reason != Reason::ok)
		return reason;
	if (!ask_writable())
		return Reason::would_block;
	queue_message(message);
	note_send(tag);
	return Reason::ok;
}

void ChannelCore::queue_message(Bytes message)
{
	if (const Bytes rest = queue_segments(message, Kind::first); !rest.empty())
		overflow_.assign(rest.begin(), rest.end());
}

std::optional<Buffer> ChannelCore::acquire(size_t size)
{
	const bool fits_slot = size <= local_.buffer_size;
	require(fits_slot || size <= landing_size(),
		"a buffer holds at most buffer_size, or else max_message() and 1 MiB");
	if (!ask_writable())
		return std::nullopt;
	Buffer buffer = fits_slot ? pool_->lend() : staging().lend();
	blocked_ |= !has_room();
	return buffer;
}

Reason ChannelCore::send_staged(Buffer &buffer, size_t size, uint64_t tag)
{
	if (size > landing_size())
		return Reason::too_large;
	if (const Reason reason = refusal(); reason != Reason::ok)
		return reason;
	if (!pool_->has_free()) {
		blocked_ = refused_ = true;
		return Reason::would_block;
	}
	if (peer_landing_) {
		const auto length = static_cast<uint32_t>(size);
		queue({Kind::first, pool_->take(), length, length, true, Pool::reclaim(buffer)},
		      true);
	} else {
		const Buffer taken = std::move(buffer);
		queue_message(taken.bytes().first(size));
	}
	note_send(tag);
	return Reason::ok;
}

Reason ChannelCore::send(Buffer &buffer, size_t size, uint64_t tag)
{
	if (staging_ && staging_->has_lent(buffer))
		return send_staged(buffer, size, tag);
	require(pool_->has_lent(buffer), "the buffer has been sent, or is from another channel");
	if (size > local_.buffer_size || size > max_message())
		return Reason::too_large;
	if (const Reason reason = refusal(); reason != Reason::ok)
		return reason;
	const uint32_t first = std::min(static_cast<uint32_t>(size), remote_.buffer_size);
	if (first < size) {
		const Bytes rest = buffer.bytes().subspan(first, size - first);
		overflow_.assign(rest.begin(), rest.end());
	}
	queue({Kind::first, Pool::reclaim(buffer), first, static_cast<uint32_t>(size)},
	      first == size);
	note_send(tag);
	return Reason::ok;
}

void ChannelCore::note_send(uint64_t tag)
{
	tags_.push_back(tag);
	blocked_ |= !writable();
}

// Copies as much as there are slots for, and returns the rest. One slot must be free.
Bytes ChannelCore::queue_segments(Bytes bytes, Kind kind)
{
	do {
		Segment segment = {kind, pool_->take()};
		segment.placed =
			peer_landing_ && is_long(bytes.size(), remote_) && staging_->has_free();
		const size_t most = segment.placed
					    ? landing_size()
					    : std::min(local_.buffer_size, remote_.buffer_size);
		segment.size = static_cast<uint32_t>(std::min(bytes.size(), most));
		segment.message_size =
			static_cast<uint32_t>(kind == Kind::first ? bytes.size() : 0);
		if (segment.placed) {
			segment.staging_slot = staging_->take();
			copy_by_words(bytes.first(segment.size),
				      staging_->payload(segment.staging_slot).data());
		} else {
			std::copy_n(bytes.begin(), segment.size,
				    pool_->payload(segment.slot).begin());
		}
		bytes = bytes.subspan(segment.size);
		queue(segment, bytes.empty());
		kind = Kind::more;
	} while (!bytes.empty() && pool_->has_free());
	return bytes;
}

void ChannelCore::queue(const Segment &segment, bool last)
{
	in_flight_[segment.slot] = {last, segment.placed ? std::optional(segment.staging_slot)
							 : std::nullopt};
	if (outgoing_.empty() && can_post(segment))
		post(segment);
	else
		outgoing_.push_back(segment);
}

void ChannelCore::transmit()
{
	if (!link() || state() != State::connected)
		return;
	for (; !outgoing_.empty() && can_post(outgoing_.front()); outgoing_.pop_front())
		post(outgoing_.front());
	if (!control_slot_busy_)
		transmit_control();
	if (mail_ && !mail_slot_busy_) {
		const auto bytes = pool_->payload(mail_slot()).first(mail_->second.size());
		std::copy(mail_->second.begin(), mail_->second.end(), bytes.begin());
		link()->write({mail_slot(), bytes, key_}, mail_->first);
		mail_slot_busy_ = true;
		mail_.reset();
	}
}

// Control segments carry no message: they grant credits or landing buffers, or close the channel.
void ChannelCore::transmit_control()
{
	Segment segment = {Kind::credit, control_slot()};
	const bool has_news = landing_ && landing_->has_news() && !peer_ended_;
	if (const auto offer = has_news ? landing_->take_offer() : std::nullopt) {
		segment.kind = Kind::landing;
		segment.size = wire::offer_size;
		wire::encode(wire::Offer{offer->address, offer->key}, pool_->payload(segment.slot));
	} else if (closing_ == Closing::draining && credits_ > 0 && outgoing_.empty() &&
		   overflow_.empty()) {
		segment.kind = Kind::end;
		closing_ = Closing::sent_end;
	} else if (closing_ == Closing::sent_end && credits_ > 0 &&
		   (answers_done_ ? peer_done_ : peer_ended_)) {
		segment.kind = Kind::done;
		closing_ = Closing::sent_done;
	} else if (ungranted_ == 0 && !has_news) {
		return;
	}
	control_slot_busy_ = true;
	post(segment);
}

bool ChannelCore::can_post(const Segment &segment) const
{
	return credits_ > 0 && (!segment.placed || (peer_landing_ && peer_landing_->has_free()));
}

void ChannelCore::post(const Segment &segment)
{
	wire::Header header = {segment.kind, static_cast<uint16_t>(ungranted_),
			       segment.message_size,
			       landing_ ? landing_->take_vacated() : uint8_t{0}};
	uint32_t payload = segment.size;
	if (segment.placed) {
		header.kind = segment.kind == Kind::first ? Kind::first_placed : Kind::more_placed;
		wire::encode_placement(segment.size, pool_->payload(segment.slot));
		payload = wire::placement_size;
	}
	const auto bytes = pool_->segment(segment.slot).first(wire::header_size + payload);
	wire::encode(header, bytes);
	granted_ += std::exchange(ungranted_, 0);
	if (uses_credit(segment.kind))
		credits_--;
	const Work send = {segment.slot, bytes, key_};
	if (segment.placed) {
		const auto staged = staging_->payload(segment.staging_slot).first(segment.size);
		link()->write_and_send({segment.slot, staged, staging_key_},
				       peer_landing_.value().take(), send);
	} else {
		link()->send(send);
	}
}

void ChannelCore::sent(uint32_t slot)
{
	if (slot >= control_slot()) {
		if (slot == control_slot())
			control_slot_busy_ = false;
		else
			mail_slot_busy_ = false;
		transmit();
		return;
	}
	const auto [completes, staging_slot] = in_flight_[slot];
	if (staging_slot)
		staging_->put(*staging_slot);
	pool_->put(slot);
	if (!overflow_.empty()) {
		const Bytes rest =
			queue_segments(Bytes(overflow_).subspan(overflow_taken_), Kind::more);
		overflow_taken_ = rest.empty() ? 0 : overflow_.size() - rest.size();
		if (rest.empty())
			overflow_.clear();
		transmit();
	}
	if (completes) {
		const uint64_t tag = tags_.front();
		tags_.pop_front();
		call(handlers_.on_sent, self_, tag, Reason::ok);
	}
	announce_writable();
}

void ChannelCore::announce_writable()
{
	if (blocked_ && writable()) {
		blocked_ = refused_ = false;
		call(handlers_.on_writable, self_);
	}
}

void ChannelCore::mail(Remote mailbox, const wire::Mail &mail)
{
	mail_ = {mailbox, mail};
	transmit();
}

wire::Mail ChannelCore::read_mailbox() const
{
	wire::Mail copy{};
	const volatile std::byte *changing = mailbox_.data();
	for (std::byte &byte : copy)
		byte = *changing++;
	return copy;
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
	// The first segment may arrive before rdma_cm's ESTABLISHED event.
	if (state() != State::connected)
		established({});
	deliver();
}

void ChannelCore::admit(uint32_t slot, uint32_t length)
{
	const wire::Header header = wire::parse_header(pool_->segment(slot).first(length));
	expect(credits_ + header.credits <= remote_.receive_depth,
	       "the peer granted more credits than it has buffers");
	expect(!header.vacated || peer_landing_, "the peer sent a segment with reserved bits set");
	expect(!peer_landing_ || peer_landing_->vacate(header.vacated),
	       "the peer vacated a landing buffer that was empty");
	const Bytes payload = pool_->payload(slot).first(length - wire::header_size);
	if (header.kind == Kind::landing)
		take_offer(wire::parse_offer(payload));
	if (uses_credit(header.kind)) {
		expect(granted_ > 0, "the peer sent a segment without a credit");
		granted_--;
		incoming_.push_back(read_segment(header, slot, payload));
	} else {
		const Work buffer{slot, pool_->segment(slot), key_};
		link()->receive({&buffer, 1});
	}
	credits_ += header.credits;
	// queue() counts on the first segment that waits being unable to go.
	if (!outgoing_.empty())
		transmit();
}

ChannelCore::Segment ChannelCore::read_segment(const wire::Header &header, uint32_t slot,
					       Bytes payload)
{
	if (header.kind != Kind::first_placed && header.kind != Kind::more_placed)
		return {header.kind, slot, static_cast<uint32_t>(payload.size()),
			header.message_size};
	const uint32_t size = wire::parse_placement(payload);
	expect(landing_ && landing_->fill(size),
	       "the peer placed a segment where there was no room");
	return {header.kind == Kind::first_placed ? Kind::first : Kind::more, slot, size,
		header.message_size, true};
}

void ChannelCore::resume()
{
	if (std::exchange(paused_, false) && !incoming_.empty())
		resumption_.soon();
}

void ChannelCore::deliver()
{
	// No message follows the peer's `end`, so a pause has nothing more to hold back.
	while (link() && state() == State::connected && (!paused_ || peer_ended_) &&
	       !incoming_.empty()) {
		const Segment segment = incoming_.front();
		incoming_.pop_front();
		try {
			consume(segment);
		} catch (const Error &error) {
			end(error.reason(), error.what());
		}
		if (landing_ && segment.placed)
			landing_->vacate_oldest();
		consumed_.push_back({segment.slot, pool_->segment(segment.slot), key_});
	}
	refill();
	transmit();
}

void ChannelCore::consume(const Segment &segment)
{
	expect(peer_ended_ == (segment.kind == Kind::done) &&
		       (missing_ > 0) == (segment.kind == Kind::more),
	       "the peer sent a segment out of turn");
	const Bytes bytes = segment.placed ? landing_.value().oldest(segment.size)
					   : pool_->payload(segment.slot).first(segment.size);
	switch (segment.kind) {
	case Kind::first:
		if (segment.message_size > local_.max_message)
			throw Error(Reason::too_large,
				    "the peer sent a message of " +
					    std::to_string(segment.message_size) +
					    " bytes, and max_message is " +
					    std::to_string(local_.max_message));
		if (segment.size == segment.message_size) {
			call(handlers_.on_message, self_, bytes);
			break;
		}
		if (is_long(segment.message_size, local_))
			offer_landing();
		missing_ = segment.message_size;
		partial_.clear();
		partial_.reserve(missing_);
		[[fallthrough]];
	case Kind::more:
		reassemble(bytes);
		break;
	case Kind::end:
		peer_ended_ = true;
		close();
		break;
	case Kind::done:
		expect(closing_ >= Closing::sent_end,
		       "the peer confirmed an end that was not sent");
		peer_done_ = true;
		// The end that answers leaves the disconnect to the peer, which awaits the answer.
		if (!answers_done_)
			end_in_order();
		break;
	default:
		break;
	}
}

void ChannelCore::reassemble(Bytes bytes)
{
	expect(bytes.size() <= missing_, "the peer sent a segment beyond the end of its message");
	partial_.insert(partial_.end(), bytes.begin(), bytes.end());
	missing_ -= bytes.size();
	if (missing_ == 0)
		call(handlers_.on_message, self_, Bytes(partial_));
}

// Posts the consumed receives again, once they make up half of the depth.
void ChannelCore::refill()
{
	if (!link() || 2 * consumed_.size() < local_.receive_depth)
		return;
	link()->receive(consumed_);
	ungranted_ += consumed_.size();
	consumed_.clear();
}

} // namespace c2link::detail
