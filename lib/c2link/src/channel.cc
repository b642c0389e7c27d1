// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The public classes, which pass each call on to ChannelCore.
#include "channel_core.h"

namespace c2link {

using detail::Access;
using detail::ChannelCore;

Buffer::Buffer(std::shared_ptr<detail::ChannelPool> pool, uint32_t slot)
	: pool_(std::move(pool)), slot_(slot)
{
}

Buffer &Buffer::operator=(Buffer &&other) noexcept
{
	Buffer taken(std::move(other));
	std::swap(pool_, taken.pool_);
	std::swap(slot_, taken.slot_);
	std::swap(staging_, taken.staging_);
	std::swap(staging_slot_, taken.staging_slot_);
	std::swap(heap_, taken.heap_);
	return *this;
}

Buffer::~Buffer()
{
	if (staging_)
		staging_->put(staging_slot_);
	if (!pool_)
		return;
	pool_->put(slot_);
	if (pool_->on_buffer_dropped)
		pool_->on_buffer_dropped();
}

std::span<std::byte> Buffer::bytes() const
{
	if (staging_)
		return staging_->payload(staging_slot_);
	if (!heap_.empty())
		return heap_;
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
	return Access::core<ChannelCore>(*this).ask_for_room() == Reason::ok;
}

Reason Channel::send(Bytes message, uint64_t tag)
{
	return Access::core<ChannelCore>(*this).send(message, tag);
}

std::optional<Buffer> Channel::acquire()
{
	return Access::core<ChannelCore>(*this).acquire();
}

std::optional<Buffer> Channel::acquire(size_t size)
{
	return Access::core<ChannelCore>(*this).acquire(size);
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
