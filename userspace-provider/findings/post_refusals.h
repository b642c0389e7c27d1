/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Finds out why a work request was refused. All of these need the lock of its queue.
#pragma once

#include <c2/completion_queue.h>

#include "findings/text.h"

namespace c2::provider {

Cause why_send_refused(const QpQueues &qp, const c2_send_wr &wr, int error);
// `queue_name` is "receive queue" or "SRQ".
Cause why_receive_refused(const ReceiveQueue &queue, u32 sge_count, int error);
Cause why_receive_refused(const SharedReceiveQueue &queue, u32 sge_count, int error);

} // namespace c2::provider
