// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A link is one attempt at a connection, with its QP. The layers above it make no verbs calls, so
// that the tests can run them on a simulated network.
#pragma once

#include "reactor.h"

namespace c2link::detail {

// A work request with one SGE.
struct Work {
	uint32_t id;
	std::span<std::byte> bytes;
	uint32_t key;
};

// The target of an RDMA Write.
struct Remote {
	uint64_t address = 0;
	uint32_t key = 0;
};

// These come only from the reactor's turn, never from inside a call to the link.
class LinkEvents {
public:
	// The device is known, so the queues can be made. Only for a link that was dialled.
	virtual void routed() = 0;
	virtual void established(Bytes private_data) = 0;
	// The last event. Work that has not completed never will.
	virtual void ended(Reason reason, const std::string &detail, Bytes private_data) = 0;
	virtual void sent(uint32_t /*id*/) {}
	virtual void received(uint32_t /*id*/, uint32_t /*length*/) {}

protected:
	~LinkEvents() = default;
};

// Discarding a link rejects or disconnects it, and the device then touches its memory no more.
class Link : public Part {
public:
	using Part::Part;

	void report_to(LinkEvents &events) { events_ = &events; }

	virtual Address peer() const = 0;
	virtual Limits limits() const = 0;
	virtual rdma_cm_id *id() const = 0;

	// These throw Error.
	virtual void create_queues(uint32_t send_depth, uint32_t receive_depth) = 0;
	virtual uint32_t register_local(std::span<std::byte> memory) = 0;
	virtual Remote register_for_writes(std::span<std::byte> memory) = 0;
	virtual void connect(Bytes private_data) = 0;
	virtual void accept(Bytes private_data) = 0;

	// No work request may be using the memory.
	virtual void deregister(std::span<std::byte> memory) = 0;
	virtual void reject(Bytes private_data) = 0;

	// A failure to post ends the link later.
	virtual void receive(std::span<const Work> buffers) = 0;
	virtual void send(const Work &work) = 0;
	virtual void write(const Work &work, Remote target) = 0;
	// Only the Send completes, and it does so for both. They may wait until the end of the
	// reactor's turn, to be posted with others.
	virtual void write_and_send(const Work &write, Remote target, const Work &send) = 0;

protected:
	LinkEvents *events() const { return discarded() ? nullptr : events_; }

private:
	LinkEvents *events_ = nullptr;
};

} // namespace c2link::detail
