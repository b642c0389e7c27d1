/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// An unreliable connection: Sends and Writes, with no acknowledgement. A message of which a packet
// is lost is dropped (InfiniBand, volume 1, section 9.8.2).
#pragma once

#include "transport/roce/assembler.h"

namespace c2::emu::roce {

class UcTransport final : public Transport, Port::Receiver {
public:
	UcTransport(QueuePair &qp, Port &port);
	~UcTransport() override;

private:
	Result<Start> start(const WorkRequest &request, u64 tag) override;
	void transmit() override;
	void attributes_changed(u32 mask) override;
	void update_psns(QpAttributes &attributes) const override;
	void handle_local_error(std::optional<u64> failed_request, Status status) override
	{
		qp_.fail_unreliable(failed_request, status);
	}
	std::vector<Transport::Connection> connections() const override
	{
		return connection_.endpoints();
	}
	void reset_connections() override { qp_.inject_failure("reset-connections"); }

	bool takes(const Arrival &arrival) const override { return connection_.takes(arrival); }
	bool receive(const Arrival &arrival) override;

	roce::Connection connection_;
	Assembler assembler_;
	Message message_{}; // a long one is sent over several turns
	Sequence next_;
	u32 sent_this_turn_ = 0;
	u32 expected_psn_;
};

} // namespace c2::emu::roce
