/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// An unreliable datagram QP.
#pragma once

#include <unordered_map>

#include "adapter/datagram_port.h"
#include "adapter/queue_pair.h"

namespace c2::emu {

struct AddressHandle {
	u32 pd;
	Path path;
};
using AddressHandles = std::unordered_map<u32, AddressHandle>;

class DatagramQp final : public QueuePair, DatagramPort::Receiver {
public:
	DatagramQp(Services &services, QpParts parts, DatagramPort &port,
		   const AddressHandles &handles);
	~DatagramQp() override { port_.remove(number()); }

private:
	Answer<> configure(const extended::QpModify &request) override;
	Started start(const WorkRequest &work, u64 tag) override;
	Start wait_for_room();
	void deliver(const DatagramHeader &header, ByteView payload) override;
	Status place(const iwarp::Buffer &buffer, const DatagramHeader &header, ByteView payload);

	DatagramPort &port_;
	const AddressHandles &handles_;
	u32 qkey_ = 0;
	Fd socket_; // from the first send on
	unsigned retries_ = 0;
	Timer retry_;
	Scatter pieces_;
};

} // namespace c2::emu
