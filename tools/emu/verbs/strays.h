/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Explains what arrives at a port and finds no QP that would take it.
#pragma once

#include "verbs/queue_set.h"

namespace c2::emu {

// The flow of the messages to a QP that is known by its number. RoCE's packets do not name their
// source QP.
inline Flow flow_to(const IpAddress &source, const IpAddress &destination, u32 qp)
{
	return {{source, 0}, {destination, qp}};
}

// For a QP whose attributes name its peer.
void set_flows_from_path(QueuePair &qp);

class Strays {
public:
	Strays(const QueueSet &queues, Diagnostics &diagnostics)
		: queues_(queues), diagnostics_(diagnostics)
	{
	}

	QueuePair *find_qp(u32 number) const { return queues_.find_qp(number); }
	ReceiveQueue *find_xrc_srq(u32 number) const { return queues_.find_xrc_srq(number); }
	Diagnostics &diagnostics() const { return diagnostics_; }

	// A reliable request, which its sender will try again.
	void request(const Flow &flow, QpType type = QpType::connected);
	// The same for a connection that a QP makes before it has a request.
	void pairing(const Flow &flow, u32 source_qp);
	// A message of a UC or UD QP, which is lost.
	void message(const Flow &flow, QpType type);
	// Something that is not even a message.
	void packet(Reason reason);

private:
	void suspect(const Flow &flow, QpType type, std::optional<u32> source_qp, bool may_last);
	Reason explain(const QueuePair *qp, const Flow &flow, QpType type,
		       std::optional<u32> source_qp) const;

	const QueueSet &queues_;
	Diagnostics &diagnostics_;
};

} // namespace c2::emu
