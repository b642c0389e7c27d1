// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Cuts a channel's messages into segments, and keeps those until their sends have completed.
#pragma once

#include "staging.h"

#include <c2link/channel.h>

#include <deque>

namespace c2link::detail {

// Each message starts with a slot of its own, which its later segments can use in turn. So it
// gets through whatever else the program holds, and a Buffer is never refused for want of room.
class SendQueue {
public:
	struct Segment {
		wire::Header::Kind kind;
		uint32_t slot;
		uint32_t size = 0;
		uint32_t message_size = 0;
		// Where its bytes are, if they go to a landing buffer.
		std::optional<uint32_t> staging_slot{};
		bool ends_message = false;
	};

	// `try_post` returns false if the segment has to wait for transmit().
	SendQueue(std::shared_ptr<ChannelPool> pool, uint32_t depth, Staging &staging,
		  std::function<bool(const Segment &)> try_post);

	void set_segment_size(uint32_t size) { segment_size_ = size; }
	uint32_t segment_size() const { return segment_size_; }
	bool has_room() const
	{
		return backlog_.empty() && pool_->has_free() && !staging_.is_exhausted();
	}
	bool has_posted_all() const { return backlog_.empty() && filled_.empty(); }

	// These two need room.
	void push(Bytes message, uint64_t tag);
	Buffer lend(size_t size);

	bool has_lent(const Buffer &buffer) const { return buffer.pool_ == pool_; }
	void push(Buffer &buffer, size_t size, uint64_t tag);

	void transmit();
	// Returns the tag of the message that this send completes, if any.
	std::optional<uint64_t> complete(uint32_t slot);
	// Frees what was not needed lately. Returns whether there will be more to free.
	bool review();
	// Forgets the messages that have not completed, and returns their tags.
	std::deque<uint64_t> abandon();

private:
	// A message that could not be cut up at once.
	struct Backlog {
		std::optional<Segment> first; // Until it has been queued.
		std::vector<std::byte> bytes{};
		size_t taken = 0;
	};

	Segment fill(uint32_t slot, Bytes bytes, wire::Header::Kind kind);
	void queue(const Segment &segment);
	Bytes queue_more(Bytes rest);
	void start_message(const Segment &first, Bytes rest, std::vector<std::byte> holder = {});
	void work_off_backlog();

	std::shared_ptr<ChannelPool> pool_;
	Staging &staging_;
	std::function<bool(const Segment &)> try_post_;
	uint32_t segment_size_ = 0;

	std::deque<Backlog> backlog_;
	std::deque<Segment> filled_; // Waiting for a credit or a landing buffer.
	std::vector<Segment> by_slot_;
	std::deque<uint64_t> tags_;    // Of the messages that have yet to complete.
	std::vector<std::byte> spare_; // The last backlog's memory, for the next.
};

} // namespace c2link::detail
