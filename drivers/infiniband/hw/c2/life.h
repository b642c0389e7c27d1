/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Starts and stops the adapter under Linux's interfaces: for probe and removal, sleep, and
// recovery. Each start has an Adapter of its own. The shim makes no two calls at once.
#pragma once

#include "adapter.h"

struct c2_life {};

namespace c2::driver {

class Life : public c2_life, Pinned {
public:
	static Result<Owned<Life>> create(c2_host *host, const c2_resources &resources);
	static Life &of(c2_life *handle) { return *static_cast<Life *>(handle); }
	Life(c2_host *host, const c2_resources &resources) : host_(host), resources_(resources) {}

	Result<> start();
	void stop();
	void halt();
	void recover();

private:
	enum class State : u8 {
		created,    // the first Adapter has yet to start
		running,    // Linux has the RDMA device, even if the adapter has died since
		recovering, // it is down, and recover() will try to start it
		stopped,    // it is down until start()
	};

	Result<> replace_adapter();
	Result<> bring_up();
	void take_down();
	void halt_adapter();
	Result<> restart();

	c2_host *host_;
	c2_resources resources_;
	Owned<Adapter> adapter_;
	State state_ = State::created;
	unsigned retry_delay_ms_ = 0;
};

} // namespace c2::driver
