// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "send_queue.h"

#include <algorithm>
#include <cstring>

namespace c2link::detail {
namespace {

// Under QEMU's TCG this takes half as long as memcpy() with its vector registers. On hardware, the
// two take the same time for a long message. The alignment keeps the loop within one page, since
// TCG does not chain its blocks across pages.
[[gnu::noinline, gnu::aligned(1024)]] void copy_by_words(Bytes from, std::byte *to)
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

} // namespace

SendQueue::SendQueue(std::shared_ptr<ChannelPool> pool, uint32_t depth, Staging &staging,
		     std::function<bool(const Segment &)> try_post)
	: pool_(std::move(pool)), staging_(staging), try_post_(std::move(try_post)), by_slot_(depth)
{
}

void SendQueue::push(Bytes message, uint64_t tag)
{
	tags_.push_back(tag);
	const Segment first = fill(pool_->take(), message, wire::Header::Kind::first);
	start_message(first, message.subspan(first.size));
}

Buffer SendQueue::lend(size_t size)
{
	Buffer buffer(pool_, pool_->take());
	if (size <= pool_->buffer_size())
		return buffer;
	if (Pool *staged = staging_.pool(); staged && size <= staged->buffer_size()) {
		buffer.staging_ = staging_.share_pool();
		buffer.staging_slot_ = staged->take();
	} else {
		buffer.heap_ = std::exchange(spare_, {});
		buffer.heap_.resize(size);
	}
	return buffer;
}

void SendQueue::push(Buffer &buffer, size_t size, uint64_t tag)
{
	tags_.push_back(tag);
	const Bytes message = buffer.bytes().first(size);
	// Its destructor gives back a staging buffer that the message was copied out of.
	Buffer taken = std::move(buffer);
	taken.pool_.reset();

	const auto length = static_cast<uint32_t>(size);
	Segment first = {wire::Header::Kind::first, taken.slot_, length, length};
	if (!taken.staging_ && taken.heap_.empty()) {
		first.size = std::min(length, segment_size_);
	} else if (taken.staging_ && taken.staging_.get() == staging_.pool() &&
		   length > segment_size_) {
		taken.staging_.reset();
		first.staging_slot = taken.staging_slot_;
		staging_.begin_write();
	} else {
		first = fill(first.slot, message, first.kind);
	}
	first.ends_message = first.size == length;
	start_message(first, message.subspan(first.size), std::move(taken.heap_));
}

// `rest` is copied if it has to wait, unless it lies in `holder`.
void SendQueue::start_message(const Segment &first, Bytes rest, std::vector<std::byte> holder)
{
	Backlog waiting = {first};
	if (backlog_.empty()) {
		queue(*std::exchange(waiting.first, {}));
		rest = queue_more(rest);
		if (rest.empty())
			return;
	}
	if (holder.empty()) {
		waiting.bytes = std::exchange(spare_, {});
		waiting.bytes.assign(rest.begin(), rest.end());
	} else {
		waiting.taken = rest.data() - holder.data();
		holder.resize(waiting.taken + rest.size());
		waiting.bytes = std::move(holder);
	}
	backlog_.push_back(std::move(waiting));
}

// Makes a segment from the start of `bytes`, which are all that is left of a message.
SendQueue::Segment SendQueue::fill(uint32_t slot, Bytes bytes, wire::Header::Kind kind)
{
	Segment segment = {kind, slot};
	if (kind == wire::Header::Kind::first)
		segment.message_size = static_cast<uint32_t>(bytes.size());
	Pool *staged = staging_.is_long(bytes.size()) ? staging_.pool() : nullptr;
	if (staged && staged->has_free()) {
		segment.size = static_cast<uint32_t>(std::min(bytes.size(), staged->buffer_size()));
		segment.staging_slot = staged->take();
		staging_.begin_write();
		copy_by_words(bytes.first(segment.size),
			      staged->payload(*segment.staging_slot).data());
	} else {
		segment.size = static_cast<uint32_t>(std::min<size_t>(bytes.size(), segment_size_));
		std::ranges::copy(bytes.first(segment.size), pool_->payload(slot).begin());
	}
	segment.ends_message = segment.size == bytes.size();
	return segment;
}

void SendQueue::queue(const Segment &segment)
{
	by_slot_[segment.slot] = segment;
	if (!filled_.empty() || !try_post_(segment))
		filled_.push_back(segment);
}

// Queues as much as there are slots for, and returns what is left.
Bytes SendQueue::queue_more(Bytes rest)
{
	while (!rest.empty() && pool_->has_free()) {
		const Segment segment = fill(pool_->take(), rest, wire::Header::Kind::more);
		queue(segment);
		rest = rest.subspan(segment.size);
	}
	return rest;
}

void SendQueue::work_off_backlog()
{
	for (; !backlog_.empty(); backlog_.pop_front()) {
		Backlog &message = backlog_.front();
		if (message.first)
			queue(*std::exchange(message.first, {}));
		const Bytes rest = queue_more(Bytes(message.bytes).subspan(message.taken));
		message.taken = message.bytes.size() - rest.size();
		if (!rest.empty())
			return;
		spare_ = std::move(message.bytes);
	}
}

void SendQueue::transmit()
{
	while (!filled_.empty() && try_post_(filled_.front()))
		filled_.pop_front();
}

std::optional<uint64_t> SendQueue::complete(uint32_t slot)
{
	const Segment segment = by_slot_[slot];
	if (segment.staging_slot)
		staging_.complete(*segment.staging_slot);
	pool_->put(slot);
	work_off_backlog();
	if (!segment.ends_message)
		return std::nullopt;
	const uint64_t tag = tags_.front();
	tags_.pop_front();
	return tag;
}

bool SendQueue::review()
{
	spare_ = std::vector<std::byte>();
	// A message that takes a long time keeps the buffers that it is using.
	if (!backlog_.empty())
		staging_.note_message(backlog_.front().bytes.size());
	return staging_.review() || !backlog_.empty();
}

std::deque<uint64_t> SendQueue::abandon()
{
	backlog_.clear();
	filled_.clear();
	return std::exchange(tags_, {});
}

} // namespace c2link::detail
