/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The ports on which the adapter takes connection requests.
#pragma once

#include "base/id_table.h"
#include "cm/iw_cm.h"
#include "net/network_mirror.h"

struct c2_listener {};

namespace c2::driver {

class ListenerTable;

class Listener : public c2_listener, Immovable {
public:
	Listener(ListenerTable &table, c2_cm_id *id, const c2_cm_addresses &addresses, u32 backlog)
		: table_(table), id_(hold(id)), addresses_(addresses), backlog_(backlog)
	{
	}
	~Listener();

private:
	friend ListenerTable;

	Result<> start(Hardware &hardware);

	ListenerTable &table_;
	CmId id_;
	c2_cm_addresses addresses_;
	u32 backlog_;
	UnderControl<bool> waiting_; // it could not start, and is to be tried again
	Quota::Share share_;
	IdTable<Listener>::Entry entry_;
	Port port_;
	ListenerHandle handle_;
};

class ListenerTable : Immovable {
public:
	ListenerTable(Hardware &hardware, NetworkMirror &network, ControlMutex &control)
		: hardware_(hardware), network_(network), control_(control)
	{
	}

	Result<> init();
	Result<Owned<Listener>> listen(c2_cm_id *id, const c2_cm_addresses &addresses, u32 backlog);
	void handle_event(const ControlGuard &control, const AsyncEvent &event);
	// Tries the listeners that could not start. It is called at each health check.
	void retry_waiting(const ControlGuard &control);

private:
	friend Listener;

	void remove(Listener &listener);
	void set_waiting(const ControlGuard &control, Listener &listener, bool waiting);
	void replace_loopback(c2_endpoint &local);

	Hardware &hardware_;
	NetworkMirror &network_;
	ControlMutex &control_;
	IdTable<Listener> listeners_;
	Quota unprivileged_;
	UnderControl<u32> waiting_count_;
};

} // namespace c2::driver
