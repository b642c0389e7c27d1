/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Queues 0 to 2: the host's requests, and the adapter's replies and events.
#pragma once

#include <c2/events.h>

#include "device/adapter_ram.h"
#include "device/interrupts.h"

namespace c2::emu {

class Mailbox : Pinned {
public:
	using Message = std::vector<u8>;

	// `on_room` is called when requests can be taken again, after the replies had backed up.
	Mailbox(EventLoop &loop, Bus &bus, AdapterRam &ram, Interrupts &interrupts, u32 slot_size,
		std::function<void()> on_room);

	void describe(AdapterInfo &info) const;
	bool started() const { return started_; }
	void start(const request::Init &init);
	void stop();

	bool has_request() const;
	Message take_request();
	void reply(ByteView message);
	// The fault bad-reply. Each use corrupts a reply in the next of three ways.
	void corrupt_next_reply() { corrupt_next_reply_ = true; }
	bool corrupts_next_reply() const { return corrupt_next_reply_; }
	void post_event(ByteView message) { post(events_, message); }
	// Takes back an object's events that have not reached the host's ring.
	std::vector<Message> withdraw_events(ObjectType type, u32 handle);

private:
	struct HostQueue {
		u32 queue_index;
		u32 slot_count;
		u32 index_block;
		u64 ring = 0;
		u64 index_word = 0;
		u32 producer = 0;
		std::deque<Message> backlog;
	};

	IndexBlock &index_block(u32 offset) const;
	void post(HostQueue &queue, ByteView message);
	void deliver(HostQueue &queue);

	Bus &bus_;
	AdapterRam &ram_;
	Interrupts &interrupts_;
	Ring requests_;
	u32 request_consumer_ = 0;
	u64 request_index_word_ = 0;
	bool started_ = false;
	bool corrupt_next_reply_ = false;
	unsigned corrupted_replies_ = 0;
	HostQueue replies_;
	HostQueue events_;
	// The host consumes without a trap, so a full ring is polled.
	Timer retry_;
};

} // namespace c2::emu
