/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// A reliable connection: a requester and a responder on one path. An XRC QP uses only one of them.
#pragma once

#include "transport/roce/requester.h"
#include "transport/roce/responder.h"

namespace c2::emu::roce {

class RcTransport final : public Transport, Port::Receiver {
public:
	RcTransport(QueuePair &qp, Port &port);
	~RcTransport() override;

private:
	Result<Start> start(const WorkRequest &request, u64 tag) override
	{
		return requester_.start(request, tag);
	}
	void transmit() override;
	// A buffer may have to be read again until its message has been acknowledged.
	bool all_sent() const override { return requester_.idle(); }
	bool reads_done() const override { return requester_.reads_done(); }
	bool checks_response_buffers() const override { return true; }
	void attributes_changed(u32 mask) override;
	void update_psns(QpAttributes &attributes) const override;
	void disconnect() override;
	Reason explain_wait() override { return requester_.explain_wait(); }
	std::vector<Transport::Connection> connections() const override
	{
		return connection_.endpoints();
	}
	void reset_connections() override { qp_.inject_failure("reset-connections"); }

	bool takes(const Arrival &arrival) const override { return connection_.takes(arrival); }
	bool receive(const Arrival &arrival) override;
	void answer() override;

	roce::Connection connection_;
	Requester requester_;
	Responder responder_;
};

} // namespace c2::emu::roce
