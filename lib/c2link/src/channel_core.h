// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Joins the parts of a channel to its link and to the program's handlers.
#pragma once

#include "close_handshake.h"
#include "connection_core.h"
#include "credits.h"
#include "landing.h"
#include "mailbox.h"
#include "receive_queue.h"
#include "send_queue.h"

namespace c2link::detail {

class ChannelCore final : public ConnectionCore {
public:
	ChannelCore(Reactor &reactor, Channel &self, Channel::Handlers handlers,
		    const ChannelOptions &options);

	void set_peer_parameters(const wire::ChannelParameters &peer);
	size_t max_message() const { return max_message_; }
	// Whether a message can be sent now. If not, the program is taken to wait for on_writable.
	Reason ask_for_room();

	Reason send(Bytes message, uint64_t tag);
	std::optional<Buffer> acquire(size_t size = 0);
	Reason send(Buffer &buffer, size_t size, uint64_t tag);
	void pause() { paused_ = true; }
	void resume();
	void close();

	Remote open_mailbox() { return mailbox_.open(*link()); }
	wire::Mail read_mailbox() const { return mailbox_.read(); }
	void mail(Remote mailbox, const wire::Mail &mail);

private:
	using Kind = wire::Header::Kind;

	enum class Writer : uint8_t {
		has_room,
		out_of_room,
		// It has also asked in vain. Only then does a dropped Buffer wake it: a handler
		// that takes the last one and drops it again would otherwise be called without end.
		refused,
	};

	std::vector<std::byte> prepare(Link &link) override;
	Bytes read_answer(Bytes private_data, bool accepted) override;
	void report(const Status &status) override;
	void ended(Reason reason, const std::string &detail, Bytes private_data) override;
	void sent(uint32_t slot) override;
	void received(uint32_t slot, uint32_t length) override;
	void release() noexcept override;

	Reason why_not_open() const;
	void note_message(size_t size);
	void note_room_taken();
	void announce_writable();
	void transmit();
	void request_landing();
	void transmit_control();
	void post_control(Kind kind, uint32_t size = 0);
	bool try_post(const SendQueue::Segment &segment);
	Work frame(Kind kind, uint32_t slot, uint32_t size, uint32_t message_size = 0);

	void admit(uint32_t slot, uint32_t length);
	void deliver();
	void consume(const ReceiveQueue::Segment &segment);
	void consume_data(const ReceiveQueue::Segment &segment);

	void review_later();
	void review();

	// The pool holds the slots for sending, then these two, then those for receiving.
	uint32_t control_slot() const { return send_depth_; }
	uint32_t mail_slot() const { return send_depth_ + 1; }
	uint32_t receives() const;

	Channel &self_;
	Channel::Handlers handlers_;
	const uint32_t send_depth_;
	const wire::ChannelParameters local_;
	const bool writes_long_messages_;
	uint32_t max_message_;

	std::shared_ptr<ChannelPool> pool_;
	Credits credits_;
	Staging staging_;
	SendQueue sends_;
	Landing landing_;
	ReceiveQueue receives_;
	CloseHandshake closing_;
	Mailbox mailbox_;

	Writer writer_ = Writer::has_room;
	bool control_slot_busy_ = false;
	bool paused_ = false;

	Alarm resumption_{*this, [this] { deliver(); }};
	Alarm wake_writer_{*this, [this] { announce_writable(); }};
	Alarm review_{*this, [this] { review(); }};
};

} // namespace c2link::detail
