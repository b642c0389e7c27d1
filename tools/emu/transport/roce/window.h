/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// How many packets a port's RC QPs may have in flight.
//
// RoCE expects a network that does not lose packets, and go-back-N recovers badly from one that
// does. Nothing pauses a sender here, so the senders themselves keep the receivers' queues from
// overflowing: each QP has a limit, which halves at a loss, and all QPs of a port share another.
#pragma once

#include <list>

#include "base/event_loop.h"

namespace c2::emu::roce {

class PortWindow : Pinned {
public:
	// An adapter's receive queue has room for the windows of eight ports.
	static constexpr u32 packets = 512;

	explicit PortWindow(EventLoop &loop);

private:
	friend class QpWindow;

	void serve_waiting();
	void forgive();

	u32 in_flight_ = 0;
	u64 epoch_ = 0; // counts the calls of forgive()
	std::list<class QpWindow *> waiting_;
	const QpWindow *served_ = nullptr;
	Task serve_task_;
	Timer forgive_timer_;
};

class QpWindow : Pinned {
public:
	static constexpr u32 packets = 256;

	// `on_turn` is called, from the event loop, when the port has room again.
	QpWindow(PortWindow &port, std::function<void()> on_turn)
		: port_(port), on_turn_(std::move(on_turn))
	{
	}
	~QpWindow() { close(); }

	// Whether another packet may be sent. If only the port lacks room, the QP gets in line.
	bool admit();
	// Whether the QP will have to wait for an acknowledgement.
	bool is_full() const { return is_at_limit() || port_.in_flight_ >= PortWindow::packets; }

	// A Read takes room for its responses.
	void sent(u32 count);
	void acknowledged(u32 count);
	// These forget all that is in flight, since it will be sent again. After the second, one
	// packet at a time is sent until the peer has taken one.
	void rewind_after_loss();
	void rewind_and_probe();
	void close();

private:
	friend class PortWindow;

	bool is_at_limit() const { return in_flight_ >= (probing_ ? 1 : limit_); }
	void release(u32 count);

	PortWindow &port_;
	std::function<void()> on_turn_;
	u32 limit_ = packets;
	bool probing_ = false;
	u32 in_flight_ = 0;
	// The newest of those packets, which count against the port if `epoch_` is still the
	// port's.
	u32 charged_ = 0;
	u64 epoch_ = 0;
	std::optional<std::list<QpWindow *>::iterator> place_in_line_;
};

} // namespace c2::emu::roce
