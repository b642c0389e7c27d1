// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// How a channel's two ends agree to use landing buffers (c2link.md, Long messages). If either
// cannot register the memory, long messages go on as segments.
#include "channel_core.h"

namespace c2link::detail {

// A receiver that pauses then takes no less into its landing buffers than its credits would hold.
bool ChannelCore::is_long(size_t size, const wire::ChannelParameters &receiver) const
{
	const size_t segment = std::min(local_.buffer_size, remote_.buffer_size);
	return size > segment && size * wire::landing_buffers > segment * receiver.receive_depth;
}

void ChannelCore::offer_landing()
try {
	if (std::exchange(may_offer_, false))
		landing_.emplace(*link(), landing_size());
} catch (const Error &) {
	landing_.reset();
}

void ChannelCore::take_offer(const wire::Offer &offer)
{
	if (!local_.places_messages || std::exchange(peer_has_offered_, true))
		throw Error(Reason::protocol_error, "the peer sent a segment out of turn");
	try {
		staging_key_ = link()->register_local(staging().memory());
	} catch (const Error &) {
		return;
	}
	peer_landing_.emplace(Remote{offer.address, offer.key}, landing_size());
}

Pool &ChannelCore::staging()
{
	if (!staging_)
		staging_ = make_pool(wire::landing_buffers, 0, landing_size());
	return *staging_;
}

} // namespace c2link::detail
