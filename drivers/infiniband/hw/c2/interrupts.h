/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Finds out what an interrupt means: by hints on the line, or by the MSI-X vector.
#pragma once

#include <c2/extension.h>

#include "core.h"
#include "lock.h"

namespace c2::driver {

class Adapter;
class Cq;

class Interrupts : Pinned {
public:
	explicit Interrupts(Adapter &adapter) : adapter_(adapter) {}

	Result<> init(const SharedWord<u16> &hint_counter);
	// Returns the number of completion vectors.
	Result<u32> start_vectors();

	Result<> connect(u32 queue, Cq &cq);
	// Returns once no handler is using the CQ.
	void disconnect(u32 queue);

	bool handle_line();
	void handle_vector(unsigned vector);
	// Does what the handlers would. The control mutex keeps the CQs alive.
	void look_for_lost(const Mutex::Guard &control);

private:
	void take_hints();
	void take_notices(NoticeMap &map);
	void control_news();
	void cq_news(u32 queue);

	Adapter &adapter_;
	const SharedWord<u16> *hint_counter_ = nullptr;
	SpinLock line_lock_{C2_LOCK_LINE};
	u16 hints_taken_ = 0;
	Array<Cq *> cqs_; // by queue index
	std::array<DmaBuffer, C2_MAX_COMPLETION_VECTORS> notice_maps_;
};

} // namespace c2::driver
