// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "channel_core.h"

namespace c2link {
namespace detail {
namespace {

// A segment that only grants credits uses none. Each grants at least half of the receive depth and
// is posted again before those are used, so no more than two can be waiting.
constexpr uint32_t receives_for_credits = 2;
// One send for a control segment, and one for a write to the peer's mailbox.
constexpr uint32_t extra_sends = 2;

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
	  local_(parameters_for(options)), remote_(local_),
	  pool_(std::make_shared<Pool>(send_depth_,
				       extra_sends + local_.receive_depth + receives_for_credits,
				       local_.buffer_size)),
	  ends_message_(send_depth_)
{
	pool_->on_buffer_dropped = [this] {
		if (refused_)
			wake_writer_.soon();
	};
}

void ChannelCore::release() noexcept
{
	pool_->on_buffer_dropped = nullptr;
	ConnectionCore::release();
}

// The acceptor starts with no credits, since on iWARP the caller must be the first to send.
void ChannelCore::set_peer_parameters(const wire::ChannelParameters &peer)
{
	remote_ = peer;
	credits_ = is_passive() ? 0 : peer.receive_depth;
	if (is_passive())
		granted_ = local_.receive_depth;
	else
		ungranted_ = local_.receive_depth;
}

std::vector<std::byte> ChannelCore::prepare(Link &link)
{
	const uint32_t receives = local_.receive_depth + receives_for_credits;
	link.create_queues(send_depth_ + extra_sends, receives);
	key_ = link.register_local(pool_->memory());
	std::vector<Work> buffers;
	for (uint32_t slot = mail_slot() + 1; buffers.size() < receives; slot++)
		buffers.push_back({slot, pool_->segment(slot), key_});
	link.receive(buffers);

	std::vector<std::byte> private_data = wire::encode(local_, options().private_data);
	if (is_passive() && private_data.size() < link.limits().accept) {
		private_data.push_back(wire::answers_done_flag);
		answers_done_ = true;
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
	refused_ |= !pool_->has_free();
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
	if (const Bytes rest = queue_segments(message, Kind::first); !rest.empty())
		overflow_.assign(rest.begin(), rest.end());
	note_send(tag);
	return Reason::ok;
}

std::optional<Buffer> ChannelCore::acquire()
{
	if (!ask_writable())
		return std::nullopt;
	Buffer buffer = pool_->lend();
	blocked_ |= !pool_->has_free();
	return buffer;
}

Reason ChannelCore::send(Buffer &buffer, size_t size, uint64_t tag)
{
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
	const size_t most = std::min(local_.buffer_size, remote_.buffer_size);
	do {
		const auto size = static_cast<uint32_t>(std::min(bytes.size(), most));
		const auto message_size =
			static_cast<uint32_t>(kind == Kind::first ? bytes.size() : 0);
		const uint32_t slot = pool_->take();
		std::copy_n(bytes.begin(), size, pool_->payload(slot).begin());
		bytes = bytes.subspan(size);
		queue({kind, slot, size, message_size}, bytes.empty());
		kind = Kind::more;
	} while (!bytes.empty() && pool_->has_free());
	return bytes;
}

void ChannelCore::queue(const Segment &segment, bool last)
{
	ends_message_[segment.slot] = last;
	if (credits_ > 0 && outgoing_.empty())
		post(segment);
	else
		outgoing_.push_back(segment);
}

void ChannelCore::transmit()
{
	if (!link() || state() != State::connected)
		return;
	for (; credits_ > 0 && !outgoing_.empty(); outgoing_.pop_front())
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

// Control segments carry no message: they grant credits, or close the channel.
void ChannelCore::transmit_control()
{
	Kind kind = Kind::credit;
	if (closing_ == Closing::draining && credits_ > 0 && overflow_.empty()) {
		kind = Kind::end;
		closing_ = Closing::sent_end;
	} else if (closing_ == Closing::sent_end && credits_ > 0 &&
		   (answers_done_ ? peer_done_ : peer_ended_)) {
		kind = Kind::done;
		closing_ = Closing::sent_done;
	} else if (ungranted_ == 0) {
		return;
	}
	control_slot_busy_ = true;
	post({kind, control_slot()});
}

void ChannelCore::post(const Segment &segment)
{
	const auto bytes = pool_->segment(segment.slot).first(wire::header_size + segment.size);
	wire::encode({segment.kind, static_cast<uint16_t>(ungranted_), segment.message_size},
		     bytes);
	granted_ += std::exchange(ungranted_, 0);
	if (segment.kind != Kind::credit)
		credits_--;
	link()->send({segment.slot, bytes, key_});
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
	const bool completes = ends_message_[slot];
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
	if (header.kind == Kind::credit) {
		const Work buffer{slot, pool_->segment(slot), key_};
		link()->receive({&buffer, 1});
	} else {
		expect(granted_ > 0, "the peer sent a segment without a credit");
		granted_--;
		incoming_.push_back({header.kind, slot, length - uint32_t{wire::header_size},
				     header.message_size});
	}
	credits_ += header.credits;
	// queue() counts on there being no credits while segments wait.
	if (!outgoing_.empty())
		transmit();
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
	const Bytes bytes = pool_->payload(segment.slot).first(segment.size);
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
	case Kind::credit:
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

} // namespace detail

using detail::Access;
using detail::ChannelCore;

Buffer::Buffer(std::shared_ptr<detail::Pool> pool, uint32_t slot)
	: pool_(std::move(pool)), slot_(slot)
{
}

Buffer &Buffer::operator=(Buffer &&other) noexcept
{
	Buffer taken(std::move(other));
	std::swap(pool_, taken.pool_);
	std::swap(slot_, taken.slot_);
	return *this;
}

Buffer::~Buffer()
{
	if (pool_)
		pool_->drop(slot_);
}

std::span<std::byte> Buffer::bytes() const
{
	return pool_ ? pool_->payload(slot_) : std::span<std::byte>();
}

Channel::Channel(Loop &loop, const Address &peer, Handlers handlers, const ChannelOptions &options)
{
	Access::create<ChannelCore>(*this, Access::reactor(loop), *this, std::move(handlers),
				    options)
		.dial(peer);
}

Channel::Channel(Request request, Handlers handlers, const ChannelOptions &options)
{
	detail::IncomingRequest &caller = detail::IncomingRequest::of(request, Layer::channel);
	auto &core = Access::create<ChannelCore>(*this, caller.reactor(), *this,
						 std::move(handlers), options);
	core.accept(std::move(caller.link));
	core.set_peer_parameters(caller.parameters);
}

State Channel::state() const
{
	return Access::core<ChannelCore>(*this).state();
}

size_t Channel::max_message() const
{
	return Access::core<ChannelCore>(*this).max_message();
}

bool Channel::writable() const
{
	return Access::core<ChannelCore>(*this).ask_writable();
}

Reason Channel::send(Bytes message, uint64_t tag)
{
	return Access::core<ChannelCore>(*this).send(message, tag);
}

std::optional<Buffer> Channel::acquire()
{
	return Access::core<ChannelCore>(*this).acquire();
}

Reason Channel::send(Buffer &buffer, size_t size, uint64_t tag)
{
	return Access::core<ChannelCore>(*this).send(buffer, size, tag);
}

void Channel::pause()
{
	Access::core<ChannelCore>(*this).pause();
}

void Channel::resume()
{
	Access::core<ChannelCore>(*this).resume();
}

void Channel::close()
{
	Access::core<ChannelCore>(*this).close();
}

} // namespace c2link
