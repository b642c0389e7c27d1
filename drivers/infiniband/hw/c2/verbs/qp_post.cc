// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Posting, for the kernel's users and for processes without bypass.
#include "verbs/qp.h"

namespace c2::driver {

int Qp::post_send(const void *&list)
{
	if (bypassed_)
		return -C2_EINVAL;
	SendQueue &queue = queues_.send;
	const bool sends_datagrams = wire_qp_type(type_) == QpType::datagram;
	bool needs_flush = false;
	const auto post = [&](const void *request, const void *&next, bool flushing) {
		c2_send_wr wr;
		next = c2_read_send(request, &wr);
		if (sends_datagrams && qp_type_has(QpType::datagram, wr.opcode))
			c2_read_destination(request, &wr);
		needs_flush = flushing;
		if (flushing)
			return queue.post_for_flush(wr.wr_id);
		// ib_drain_sq() waits for an unsignalled request. It is owed its flush even if the
		// adapter dies first, and the driver then completes only signalled ones.
		if (in_error_.load())
			wr.flags |= C2_SEND_SIGNALED;
		return send_poster_.extended_format() ? queue.post_extended(wr)
						      : queue.post_classic(wr);
	};
	const int code = send_poster_.post_list(queue, list, post);
	if (needs_flush)
		send_cq_->flush(send_flush_);
	return code;
}

int Qp::post_receive(const void *&list)
{
	if (bypassed_ || srq_)
		return -C2_EINVAL;
	ReceiveQueue &queue = queues_.receive;
	bool needs_flush = false;
	const auto post = [&](const void *request, const void *&next, bool flushing) {
		const auto receive = ReceiveRequest::read(request, next);
		needs_flush = flushing;
		if (flushing)
			return queue.post_for_flush(receive.wr_id);
		return queue.post(receive.wr_id, receive.sges);
	};
	const int code = receive_poster_.post_list(queue, list, post);
	if (needs_flush)
		receive_cq_->flush(receive_flush_);
	return code;
}

} // namespace c2::driver
