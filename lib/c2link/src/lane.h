// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A lane is one of a session's two channels, control or data (c2link.md). It encodes and parses the
// session's frames, and breaks if the peer stops answering its keepalive pings.
#pragma once

#include "channel_core.h"

namespace c2link::detail {

class Lane final : public Part {
public:
	class Owner {
	public:
		virtual void lane_opened(Lane & /*lane*/) {}
		virtual void lane_writable(Lane & /*lane*/) {}
		// May throw Error, which breaks the lane.
		virtual void lane_frame(Lane &lane, const wire::Frame &frame) = 0;
		// The owner must discard the lane.
		virtual void lane_broke(Lane &lane, Reason reason, const std::string &detail) = 0;

	protected:
		~Owner() = default;
	};

	// The size of the data lane's buffers. A batch is longer only if it has a single datagram.
	static constexpr uint32_t batch_size = 8192;

	Lane(Loop &loop, Owner &owner, const NodeOptions &options, const Address &peer,
	     const wire::Invitation &invitation);
	Lane(Loop &loop, Owner &owner, const NodeOptions &options, Request request,
	     wire::Invitation::Lane kind);

	void hand_to(Owner &owner) { owner_ = &owner; }
	// Starts the keepalive. Before this call a ping goes to the owner like any other frame, so
	// pings cannot prolong a handshake.
	void keep_alive() { keeping_alive_ = true; }
	bool is_open() const { return channel_->state() == State::connected; }

	// Returns false, and sends nothing, if the caller has to wait for lane_writable().
	bool send(Bytes frame) { return channel_->send(frame) == Reason::ok; }
	bool send(const wire::Frame &frame) { return send(wire::encode(frame)); }
	// Delivers what was sent and then breaks. No more frames are passed on.
	void close();
	ChannelCore &channel() const { return Access::core<ChannelCore>(*channel_); }

private:
	void release() noexcept override { channel_.reset(); }
	Channel::Handlers handlers();
	void on_status(const Status &status);
	void on_message(Bytes message);
	void send_keepalives();
	void tick();

	Owner *owner_;
	Duration keepalive_;
	std::optional<Channel> channel_;
	int silent_ticks_ = 0;
	bool keeping_alive_ = false;
	bool closing_ = false;
	bool ping_due_ = false;
	bool pong_due_ = false;
	Alarm ticker_{*this, [this] { tick(); }};
};

} // namespace c2link::detail
