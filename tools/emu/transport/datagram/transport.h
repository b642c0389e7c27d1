/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Unreliable datagrams between c2s: each is one UDP packet (extension.md, On the wire).
#pragma once

#include "transport/datagram/port.h"
#include "verbs/queue_pair.h"

namespace c2::emu::datagram {

class DatagramTransport final : public Transport {
public:
	DatagramTransport(QueuePair &qp, EventLoop &loop, Port &port);
	~DatagramTransport() override;

	// Puts a datagram for this QP into its next receive, or drops it.
	bool is_ready() const { return qp_.is_ready(); }
	// The QP must be ready.
	void deliver(const DatagramHeader &header, ByteView payload);

private:
	Result<Start> start(const WorkRequest &request, u64 tag) override;
	Start wait_for_room();

	Port &port_;
	Fd socket_; // from the first send on
	unsigned retries_ = 0;
	Timer retry_;
	Scatter pieces_;
};

} // namespace c2::emu::datagram
