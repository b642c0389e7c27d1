// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "lane.h"

namespace c2link::detail {
namespace {

using Kind = wire::Frame::Kind;

constexpr int max_silent_ticks = 3;

ChannelOptions options_for(wire::Invitation::Lane kind, Duration timeout)
{
	constexpr uint32_t longest_batch =
		wire::batch_header_size + wire::record_header_size + max_datagram;
	if (kind == wire::Invitation::Lane::control)
		return {8, 8, 128, 128, {.timeout = timeout}};
	return {16, 16, Lane::batch_size, longest_batch, {.timeout = timeout}};
}

} // namespace

Lane::Lane(Loop &loop, Owner &owner, const NodeOptions &options, const Address &peer,
	   const wire::Invitation &invitation)
	: Part(Access::reactor(loop)), owner_(&owner), keepalive_(options.keepalive)
{
	ChannelOptions channel = options_for(invitation.lane, options.connect_timeout);
	channel.connection.private_data = wire::encode(invitation);
	channel_.emplace(loop, peer, handlers(), std::move(channel));
}

Lane::Lane(Loop &loop, Owner &owner, const NodeOptions &options, Request request,
	   wire::Invitation::Lane kind)
	: Part(Access::reactor(loop)), owner_(&owner), keepalive_(options.keepalive)
{
	channel_.emplace(std::move(request), handlers(),
			 options_for(kind, options.connect_timeout));
}

Channel::Handlers Lane::handlers()
{
	return {.on_status = [this](Channel &, const Status &status) { on_status(status); },
		.on_message = [this](Channel &, Bytes message) { on_message(message); },
		.on_writable =
			[this](Channel &) {
				send_keepalives();
				owner_->lane_writable(*this);
			}};
}

void Lane::close()
{
	closing_ = true;
	ticker_.cancel();
	channel_->close();
}

void Lane::on_status(const Status &status)
{
	if (status.state == State::connected) {
		ticker_.start(keepalive_);
		owner_->lane_opened(*this);
	} else if (status.reason == Reason::rejected && status.private_data.size() == 1) {
		owner_->lane_broke(*this, Reason::version_mismatch, {});
	} else {
		owner_->lane_broke(*this, status.reason, status.detail);
	}
}

void Lane::on_message(Bytes message)
{
	silent_ticks_ = 0;
	if (closing_)
		return;
	try {
		const wire::Frame frame = wire::parse_frame(message);
		if (keeping_alive_ && (frame.kind == Kind::ping || frame.kind == Kind::pong)) {
			pong_due_ |= frame.kind == Kind::ping;
			send_keepalives();
		} else {
			owner_->lane_frame(*this, frame);
		}
	} catch (const Error &error) {
		if (!discarded())
			owner_->lane_broke(*this, error.reason(), error.what());
	}
}

void Lane::send_keepalives()
{
	if (pong_due_ && send({.kind = Kind::pong}))
		pong_due_ = false;
	if (ping_due_ && send({.kind = Kind::ping}))
		ping_due_ = false;
}

// Counting ticks, not time, keeps a program that was itself held up from blaming its peer.
void Lane::tick()
{
	if (silent_ticks_++ == max_silent_ticks) {
		owner_->lane_broke(*this, Reason::timed_out, "the peer has fallen silent");
		return;
	}
	ping_due_ = keeping_alive_ && silent_ticks_ > 1;
	send_keepalives();
	ticker_.start(keepalive_);
}

} // namespace c2link::detail
