/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Turns what has happened to verbs objects into the host's events and interrupts.
#pragma once

#include "device/mailbox.h"
#include "verbs/events.h"

namespace c2::emu {

class EventReporter final : public EventSink, Pinned {
public:
	EventReporter(Mailbox &mailbox, Interrupts &interrupts, u64 rnic_context)
		: mailbox_(mailbox), interrupts_(interrupts), rnic_context_(rnic_context)
	{
	}

	// Until this is called, the host gets only the events that a driver for the card knows.
	void use_extended_events() { extended_ = true; }

	using EventSink::post;
	void post(AsyncEvent event, const EventSource &source, Status status) override;
	void withdraw(ObjectType type, u32 handle) override
	{
		mailbox_.withdraw_events(type, handle);
	}
	void notify_cq(u32 cq, u32 vector) override { interrupts_.cq_fired(cq, vector); }

	// The part with which every event starts (adapter.md, section 8).
	Event encode(EventId id, const EventSource &source, Status status = Status::ok) const;

private:
	Mailbox &mailbox_;
	Interrupts &interrupts_;
	u64 rnic_context_;
	bool extended_ = false;
};

} // namespace c2::emu
