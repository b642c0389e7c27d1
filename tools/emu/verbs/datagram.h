/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// What datagram QPs do alike on every wire.
#pragma once

#include "verbs/counters.h"
#include "verbs/queue_pair.h"

namespace c2::emu {

// Of the GRH, which precedes a datagram in its receive.
inline constexpr u32 route_header_size = 40;

// The longest datagram that fits the link with so many bytes of headers: a power of two.
u32 datagram_mtu(u32 link_mtu, u32 overhead);
// Whether the request is one that a datagram can carry.
Result<> check_datagram(QueuePair &qp, const WorkRequest &request, u32 mtu);
// Whether a ready QP has that Q_Key, and a receive. If not, the datagram gets a finding.
bool accepts_datagram(QueuePair &qp, const Flow &flow, u32 qkey);
Reason datagram_too_long(std::size_t payload, u32 receive);
Reason datagram_over_mtu(std::size_t payload, u32 mtu);
// The Q_Key that the request's datagram gets.
u32 qkey_of(const WorkRequest &request, const QueuePair &qp);
// Fills and completes the QP's current receive, which must exist. If that receive is too short or
// has a bad key, the QP fails. `scratch` only saves an allocation.
void deliver_datagram(QueuePair &qp, const Bytes<route_header_size> &route_header, ByteView payload,
		      ReceiveResult result, Counters &counters, Scatter &scratch);

} // namespace c2::emu
