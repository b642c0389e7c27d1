// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "staging.h"

#include <bit>

namespace c2link::detail {

void Staging::enable(size_t longest_short_message, uint32_t largest_buffer)
{
	longest_short_message_ = longest_short_message;
	largest_buffer_ = largest_buffer;
}

// Registering costs more than it saves on one message, so the buffers grow only for a second one.
void Staging::note_message(size_t size)
{
	if (!is_long(size))
		return;
	const uint32_t fitting = std::min<size_t>(std::bit_ceil(size), largest_buffer_);
	needed_ = std::max(needed_, fitting);
	if (fitting <= wanted_ || refused_)
		return;
	unfitting_bytes_ += size;
	const size_t held = pool_ ? offered_ : 0;
	if (unfitting_bytes_ > fitting && fitting >= held &&
	    budget_.has_room(wire::landing_buffers * (fitting - held))) {
		wanted_ = fitting;
		unfitting_bytes_ = 0;
	}
}

bool Staging::review()
{
	wanted_ = std::min(wanted_, std::exchange(needed_, 0));
	unfitting_bytes_ = 0;
	refused_ = false;
	return wanted_ > 0;
}

bool Staging::has_request() const
{
	return (wanted_ != offered_ || (offered_ && !pool_)) && !requested_ && writes_ == 0 &&
	       unvacated_ == 0;
}

uint32_t Staging::take_request(Link &link)
{
	if (pool_)
		pool_->deregister_from(link);
	release();
	offered_ = 0;
	return requested_.emplace(wanted_);
}

void Staging::take_offer(Link &link, const wire::Offer &offer)
{
	wire::expect(requested_.has_value(), wire::out_of_turn);
	const uint32_t requested = *std::exchange(requested_, {});
	wire::expect(offer.buffer_size == 0 || offer.buffer_size == requested,
		     "the peer offered landing buffers of another size than was asked for");
	offered_ = offer.buffer_size;
	landing_ = {offer.address, offer.key};
	next_landing_ = 0;
	if (offered_ != requested)
		give_up();
	if (offered_ == 0)
		return;
	try {
		share_.emplace(budget_, size_t{wire::landing_buffers} * offered_);
		pool_ = std::make_shared<Pool>(wire::landing_buffers, 0, offered_);
		pool_->register_with(link);
	} catch (const Error &) {
		give_up();
	}
}

// Until the next review, long messages go as segments.
void Staging::give_up()
{
	release();
	wanted_ = 0;
	refused_ = true;
}

void Staging::release()
{
	pool_.reset();
	share_.reset();
}

void Staging::post(Link &link, uint32_t slot, uint32_t size, const Work &send)
{
	const Remote target = {landing_.address + uint64_t{next_landing_} * offered_, landing_.key};
	next_landing_ = (next_landing_ + 1) % wire::landing_buffers;
	unvacated_++;
	link.write_and_send({send.id, pool_->payload(slot).first(size), pool_->key()}, target,
			    send);
}

void Staging::complete(uint32_t slot)
{
	pool_->put(slot);
	writes_--;
}

void Staging::vacate(uint32_t count)
{
	wire::expect(count <= unvacated_, "the peer vacated a landing buffer that was empty");
	unvacated_ -= count;
}

} // namespace c2link::detail
