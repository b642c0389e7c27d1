// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Send requests that wait to be posted together, so that they cost the device one doorbell.
#pragma once

#include "link.h"

#include <infiniband/verbs.h>

namespace c2link::detail {

inline ibv_sge sge_of(const Work &work)
{
	return {reinterpret_cast<uintptr_t>(work.bytes.data()),
		static_cast<uint32_t>(work.bytes.size()), work.key};
}

class SendChain {
public:
	void add(ibv_wr_opcode opcode, uint64_t id, const Work &work, unsigned flags,
		 Remote target = {})
	{
		Entry &entry = entries_.emplace_back();
		entry.sge = sge_of(work);
		entry.request.wr_id = id;
		entry.request.num_sge = 1;
		entry.request.opcode = opcode;
		entry.request.send_flags = flags;
		entry.request.wr.rdma = {target.address, target.key};
	}

	// Empties the chain, and returns the result of ibv_post_send().
	int post(ibv_qp *qp)
	{
		ibv_send_wr *first = nullptr;
		for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
			entry->request.sg_list = &entry->sge;
			entry->request.next = std::exchange(first, &entry->request);
		}
		ibv_send_wr *bad = nullptr;
		const int error = first ? ibv_post_send(qp, first, &bad) : 0;
		entries_.clear();
		return error;
	}

private:
	struct Entry {
		ibv_send_wr request;
		ibv_sge sge;
	};

	std::vector<Entry> entries_;
};

} // namespace c2link::detail
