/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The half of RDMAP that carries out the peer's requests.
#pragma once

#include "iwarp/frame_reader.h"
#include "iwarp/frame_writer.h"
#include "iwarp/user.h"

namespace c2::emu::iwarp {

// Any QP can answer this many Reads and atomics at once, whatever IRD it announced.
inline constexpr u32 max_read_depth = 128;

class Responder {
public:
	Responder(User &user, FrameWriter &writer) : user_(user), writer_(writer) {}

	// Fails with no_buffer, and changes nothing, if the message needs a receive and has none.
	Check begin(const FrameHeader &header);
	Check locate(const FrameHeader &header, u32 offset, u32 length, Scatter &out);
	// `control` is the payload of a message that is not placed in memory.
	Check end(const FrameHeader &header, ByteView control);

	void response_sent() { --responses_; }
	// Queues an acknowledgement, if there is news and none is waiting to leave.
	void acknowledge();
	void acknowledgement_gone(bool sent);

private:
	Check begin_send(const FrameHeader &header);
	Check end_send(const FrameHeader &header);
	Check answer(const ReadRequest &request);
	Check answer(const AtomicRequest &request);
	std::unexpected<Cause> fail_receive(Status status, Cause cause);

	User &user_;
	FrameWriter &writer_;
	u32 received_ = 0; // of the current Send
	u32 responses_ = 0;
	u32 carried_out_ = 0;
	u32 acknowledged_ = 0;
	std::optional<u32> acknowledging_;
};

} // namespace c2::emu::iwarp
