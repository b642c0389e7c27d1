// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A session's unacknowledged datagrams, packed into batches that are numbered from 1.
#pragma once

#include "wire.h"

#include <deque>

namespace c2link::detail {

class Outbox {
public:
	explicit Outbox(size_t batch_size) : batch_size_(batch_size) {}

	size_t datagrams() const { return datagrams_; }
	bool has_room(size_t size) const { return cost_ + wire::cost(size) <= wire::window; }
	bool awaits_ack() const { return acked_ < ever_sent_; }

	void add(const wire::Record &record)
	{
		// A batch that has been sent may have arrived, so it must not grow.
		if (last() == ever_sent_ ||
		    batches_.back().bytes.size() + wire::record_header_size + record.bytes.size() >
			    batch_size_)
			batches_.push_back({wire::encode(
				{.kind = wire::Frame::Kind::batch, .sequence = last() + 1})});
		Batch &batch = batches_.back();
		wire::append(batch.bytes, record);
		batch.datagrams++;
		batch.cost += wire::cost(record.bytes.size());
		datagrams_++;
		cost_ += wire::cost(record.bytes.size());
	}

	// Empty if all have been sent on this connection.
	Bytes next() const
	{
		return sent_ < last() ? Bytes(batches_[sent_ - acked_].bytes) : Bytes();
	}
	void advance() { ever_sent_ = std::max(ever_sent_, ++sent_); }
	void rewind() { sent_ = acked_; }

	// Returns whether that made room.
	bool acknowledge(uint64_t sequence)
	{
		if (sequence > ever_sent_)
			throw Error(Reason::protocol_error,
				    "the peer acknowledged a batch that was not sent");
		const bool advanced = sequence > acked_;
		for (; acked_ < sequence; acked_++) {
			datagrams_ -= batches_.front().datagrams;
			cost_ -= batches_.front().cost;
			batches_.pop_front();
		}
		sent_ = std::max(sent_, acked_);
		return advanced;
	}

private:
	struct Batch {
		std::vector<std::byte> bytes;
		size_t datagrams = 0;
		size_t cost = 0;
	};

	uint64_t last() const { return acked_ + batches_.size(); }

	size_t batch_size_;
	std::deque<Batch> batches_;
	uint64_t acked_ = 0;
	uint64_t sent_ = 0;
	uint64_t ever_sent_ = 0;
	size_t datagrams_ = 0;
	size_t cost_ = 0;
};

} // namespace c2link::detail
