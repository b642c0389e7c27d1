/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// A QP's connection, as Linux's iWARP connection manager (iw_cm) sees it. The QP's mutex covers it.
//
// Linux requires an order of events: a connect that returned 0 gets exactly one REPLY, an accept
// that did one ESTABLISHED, and a connection that came about exactly one CLOSE.
#pragma once

#include "cm/iw_cm.h"

namespace c2::driver {

class Connection : Immovable {
public:
	// Says which event Linux is still owed: none, REPLY or CLOSE.
	enum class Phase : u8 { idle, connecting, established };

	Phase phase() const { return phase_; }
	ReadDepths read_depths() const { return read_depths_; }

	Result<> connect(Hardware &hardware, u32 qp, c2_cm_id *id, c2_cm_addresses addresses,
			 const c2_cm_params &params);
	Result<> accept(Hardware &hardware, u32 qp, c2_cm_id *id, u32 request,
			const c2_cm_params &params);
	// Fails if the adapter has made the connection, but Linux could not be told of it.
	Result<> handle_connect_result(const Capabilities &caps, const AsyncEvent &result);
	// Sends whichever event is still owed.
	void end();

private:
	void detach();

	Phase phase_ = Phase::idle;
	CmId id_;
	Port port_;
	ReadDepths read_depths_{};
};

} // namespace c2::driver
