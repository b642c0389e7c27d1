/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// A QP's tie to the connection manager. All of it is under the control mutex.
//
// Linux insists on the order of events: a connect that returned 0 gets exactly one REPLY, an accept
// that did one ESTABLISHED, and a connection that came about exactly one CLOSE.
#pragma once

#include "cm_parts.h"

namespace c2::driver {

class Connection : Pinned {
public:
	enum class Phase : u8 { none, calling, established };

	explicit Connection(Adapter &adapter) : adapter_(adapter) {}

	Phase phase() const { return phase_; }
	u8 ord() const { return ord_; }
	u8 ird() const { return ird_; }

	Result<> connect(u32 qp, c2_cm_id *id, c2_cm_place place, const c2_cm_offer &offer);
	Result<> accept(u32 qp, c2_cm_id *id, u32 request, const c2_cm_offer &offer);
	// Fails if the connection stands in the adapter, but Linux could not be told of it.
	Result<> answered(const Mutex::Guard &control, const Message &result);
	// Sends whichever event is still owed.
	void end(const Mutex::Guard &control);

private:
	Result<> connect_classic(u32 qp, const c2_cm_place &place, const c2_cm_offer &offer);
	Result<> set_classic_depths(u32 qp, const c2_cm_offer &offer);
	void detach();

	Adapter &adapter_;
	Phase phase_ = Phase::none;
	CmId id_;
	Port port_;
	u8 ord_ = 0;
	u8 ird_ = 0;
};

} // namespace c2::driver
