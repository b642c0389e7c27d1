// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Keeps a channel's segments from their arrival until their buffers are posted again, and joins
// them into messages.
#pragma once

#include "pool.h"

#include <deque>

namespace c2link::detail {

class ReceiveQueue {
public:
	struct Segment {
		wire::Header header;
		uint32_t slot;
		Bytes payload;
	};

	ReceiveQueue(const Pool &pool, uint32_t depth, uint32_t max_message)
		: pool_(pool), depth_(depth), max_message_(max_message)
	{
	}

	Work buffer(uint32_t slot) const { return {slot, pool_.segment(slot), pool_.key()}; }

	bool empty() const { return arrived_.empty(); }
	void push(const Segment &segment) { arrived_.push_back(segment); }

	// The segment's bytes last until the next repost().
	Segment pop()
	{
		const Segment segment = arrived_.front();
		arrived_.pop_front();
		consumed_.push_back(buffer(segment.slot));
		return segment;
	}

	// Posts the consumed buffers again once they make up half of the depth. Returns how many.
	uint32_t repost(Link &link)
	{
		const auto count = static_cast<uint32_t>(consumed_.size());
		if (2 * count < depth_)
			return 0;
		link.receive(consumed_);
		consumed_.clear();
		return count;
	}

	bool is_between_messages() const { return missing_ == 0; }

	// These two return the message, if the bytes complete it, and throw Error.
	std::optional<Bytes> start_message(uint32_t size, Bytes bytes)
	{
		wire::expect(is_between_messages(), wire::out_of_turn);
		if (size > max_message_)
			throw Error(Reason::too_large, "the peer sent a message of " +
							       std::to_string(size) +
							       " bytes, and max_message is " +
							       std::to_string(max_message_));
		if (bytes.size() == size)
			return bytes;
		missing_ = size;
		partial_.clear();
		partial_.reserve(size);
		return append(bytes);
	}

	std::optional<Bytes> continue_message(Bytes bytes)
	{
		wire::expect(!is_between_messages(), wire::out_of_turn);
		return append(bytes);
	}

	bool holds_heap() const { return partial_.capacity() > 0; }

	// Frees the memory in which messages are joined, unless it is in use.
	void review()
	{
		if (is_between_messages())
			partial_ = std::vector<std::byte>();
	}

private:
	std::optional<Bytes> append(Bytes bytes)
	{
		wire::expect(bytes.size() <= missing_,
			     "the peer sent a segment beyond the end of its message");
		partial_.insert(partial_.end(), bytes.begin(), bytes.end());
		missing_ -= bytes.size();
		return is_between_messages() ? std::optional<Bytes>(partial_) : std::nullopt;
	}

	const Pool &pool_;
	uint32_t depth_;
	uint32_t max_message_;
	std::deque<Segment> arrived_;
	std::vector<Work> consumed_;
	std::vector<std::byte> partial_;
	size_t missing_ = 0;
};

} // namespace c2link::detail
