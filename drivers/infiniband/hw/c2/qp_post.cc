// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Posting, for the kernel's users and for processes on a classic adapter.
#include "qp.h"

namespace c2::driver {

int Qp::post_send(const void *&list)
{
	if (bypassed_)
		return -C2_EINVAL;
	SendQueue &queue = queues_.send;
	bool orphans = false;
	const int code =
		send_end_.post_list(queue, list, [&](const void *request, const void *&next) {
			c2_send_wr wr;
			next = c2_read_send(request, &wr);
			orphans = send_end_.orphaned;
			if (orphans)
				return queue.post_doomed(wr.wr_id);
			return adapter_.extended() ? queue.post_wide(wr) : queue.post_classic(wr);
		});
	if (orphans)
		send_cq_.flush(send_orphans_);
	return code;
}

int Qp::post_receive(const void *&list)
{
	if (bypassed_ || srq_)
		return -C2_EINVAL;
	ReceiveQueue &queue = queues_.receive;
	bool orphans = false;
	const int code =
		receive_end_.post_list(queue, list, [&](const void *request, const void *&next) {
			const auto receive = ReceiveRequest::read(request, next);
			orphans = receive_end_.orphaned;
			return orphans ? queue.post_doomed(receive.wr_id)
				       : queue.post(receive.wr_id, receive.sges);
		});
	if (orphans)
		receive_cq_.flush(receive_orphans_);
	return code;
}

void Qp::orphan_queues()
{
	for (PostingEnd *end : {&send_end_, &receive_end_}) {
		const SpinLock::Guard guard(end->lock);
		end->orphaned = true;
	}
}

} // namespace c2::driver

using namespace c2::driver;

int c2_qp_post_send(c2_qp *qp, const void **list)
{
	return Qp::of(qp).post_send(*list);
}

int c2_qp_post_receive(c2_qp *qp, const void **list)
{
	return Qp::of(qp).post_receive(*list);
}
