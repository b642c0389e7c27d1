// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The receiver's side of long messages: the landing buffers, into which the sender writes them in
// rotation (c2link.md, Long messages).
#pragma once

#include "link.h"
#include "pages.h"
#include "wire.h"

namespace c2link::detail {

class Landing {
public:
	// Replaces the buffers, as the sender asks. If memory is scarce, it is offered none.
	void resize(Link &link, uint32_t buffer_size)
	{
		wire::expect(!offer_, wire::out_of_turn);
		if (buffers_)
			link.deregister(buffers_->pages.bytes());
		*this = {};
		offer_.emplace();
		if (buffer_size == 0 || !link.reactor().locks_any_memory())
			return;
		try {
			auto buffers =
				std::make_unique<Buffers>(link.reactor().budget(), buffer_size);
			const Remote first = link.register_for_writes(buffers->pages.bytes());
			offer_ = {first.address, first.key, buffer_size};
			buffers_ = std::move(buffers);
		} catch (const Error &) {
			return;
		}
	}

	// Whether the sender has yet to hear of something.
	bool has_news() const { return offer_ || vacated_; }
	std::optional<wire::Offer> take_offer() { return std::exchange(offer_, {}); }
	uint8_t take_vacated() { return std::exchange(vacated_, 0); }

	// What the sender says that it has written to the next buffer. Throws Error.
	Bytes oldest(uint32_t size) const
	{
		wire::expect(buffers_ && size <= buffers_->each && !offer_ &&
				     vacated_ < wire::landing_buffers,
			     "the peer placed a segment where there was no room");
		return buffers_->pages.bytes().subspan(oldest_ * buffers_->each, size);
	}

	void vacate_oldest()
	{
		oldest_ = (oldest_ + 1) % wire::landing_buffers;
		vacated_++;
	}

private:
	struct Buffers {
		Buffers(Budget &budget, size_t size)
			: each(size), share(budget, wire::landing_buffers * size),
			  pages(wire::landing_buffers * size)
		{
		}

		size_t each;
		Budget::Share share;
		Pages pages;
	};

	std::unique_ptr<Buffers> buffers_;
	std::optional<wire::Offer> offer_;
	uint32_t oldest_ = 0;
	uint8_t vacated_ = 0;
};

} // namespace c2link::detail
