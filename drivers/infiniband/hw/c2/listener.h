/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// A port on which the adapter takes connection requests.
#pragma once

#include "cm_parts.h"

struct c2_listener {};

namespace c2::driver {

class Listener : public c2_listener, Pinned {
public:
	static Result<Owned<Listener>> create(Adapter &adapter, c2_cm_id *id,
					      const c2_cm_place &place, u32 backlog);
	Listener(Adapter &adapter, c2_cm_id *id, const c2_cm_place &place, u32 backlog)
		: adapter_(adapter), id_(hold(id)), place_(place), backlog_(backlog)
	{
	}
	~Listener();

	static void handle_event(Adapter &adapter, const Mutex::Guard &control,
				 const Message &message);
	// At each check on the adapter's health.
	static void retry_waiting(Adapter &adapter, const Mutex::Guard &control);

private:
	Result<> start();
	void set_waiting(const Mutex::Guard &control, bool waiting);
	Result<> listen(const c2_cm_place &place, u32 backlog);

	Adapter &adapter_;
	CmId id_;
	c2_cm_place place_;
	u32 backlog_;
	bool waiting_ = false; // it could not start; under the control mutex
	IdTable<Listener>::Entry entry_;
	Port port_;
	AdapterObject<request::ListenDestroy> object_;
};

} // namespace c2::driver
