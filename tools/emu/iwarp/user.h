/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// What a stream needs of the QP that uses it.
#pragma once

#include <expected>
#include <optional>

#include "iwarp/memory.h"
#include "iwarp/wire.h"

namespace c2::emu::iwarp {

// Fails with the cause for a Terminate.
using Check = std::expected<void, Cause>;

enum class Operation : u8 { send, write, read, compare_swap, fetch_add };

struct Request {
	Operation operation;
	bool solicited;
	bool invalidates; // a send: the peer's STag; a read: its own sink's
	std::optional<u32> immediate;
	u32 stag;
	u64 address;
	u64 compare_or_add;
	u64 swap;
	Buffer buffer;
};

struct Delivery {
	Status status = Status::ok;
	u32 length = 0;
	bool solicited = false;
	bool written = false; // the data came by Write, and only the immediate data to the receive
	std::optional<u32> immediate;
	std::optional<u32> invalidated;
};

struct Ending {
	enum class Kind : u8 {
		closed, // by the peer, in good order
		lost,
		terminate_sent,
		terminate_received,
	};

	Kind kind;
	Cause cause = Cause::local_catastrophe;
	// The request that is to blame, if one is known to be.
	std::optional<u64> culprit;
	Status status = Status::flushed;
};

class Stream;

// Only stream_ended() may close or retire the stream.
class User {
public:
	virtual Memory &memory() = 0;
	virtual Memory &receive_memory() = 0;
	virtual void request_done(u64 tag) = 0;
	// The next receive, or the one that is being filled. Null if there is none.
	virtual const Buffer *receive_buffer() = 0;
	// Whether to wait for a receive; Stream::resume() then ends the wait.
	virtual bool wait_for_receive() = 0;
	virtual void receive_done(const Delivery &delivery) = 0;
	// A message has come whole; acknowledgements do not count.
	virtual void message_arrived() = 0;
	// Something has left or been answered, so more requests may fit.
	virtual void stream_progressed() = 0;
	virtual void stream_ended(Stream &stream, const Ending &ending) = 0;

protected:
	~User() = default;
};

} // namespace c2::emu::iwarp
