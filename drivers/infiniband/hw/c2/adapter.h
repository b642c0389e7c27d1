/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The adapter from one reset to the next: its start and stop, and
// the parts that the verbs objects share.
#pragma once

#include "ethernet.h"
#include "events.h"
#include "id_table.h"
#include "interrupts.h"
#include "network.h"
#include "pages.h"
#include "verbs_queue.h"

struct c2_adapter {};

namespace c2::driver {

class Cq;
class Listener;
class Pd;
class Qp;
class Srq;

class Adapter : public c2_adapter, Pinned {
public:
	static Result<Owned<Adapter>> create(c2_host *host, const c2_resources &resources);
	static Adapter &of(c2_adapter *handle) { return *static_cast<Adapter *>(handle); }
	Adapter(c2_host *host, const c2_resources &resources);

	Result<> start();
	void stop();
	void check_health();
	Result<> read_counters(u64 *values);

	c2_host *host() const { return device.host(); }
	bool extended() const { return device.extended(); }
	const c2_properties &properties() const { return properties_; }
	u32 max_region_pages() const { return max_region_pages_; }
	// Where a classic adapter keeps the two index words of a QP, which this driver does not
	// use.
	u64 qp_index_words(u32 number) const;

	Device device;
	VerbsQueue verbs{device};
	Events events{*this};
	Interrupts interrupts{*this};
	Ethernet ethernet{device};
	Network network{*this};

	// Held while an event is handled, while a connection changes, and to withdraw an object.
	Mutex control{C2_LOCK_CONTROL};
	IdTable<Pd> pds;
	IdTable<Cq> cqs;
	IdTable<Srq> srqs;
	IdTable<Qp> qps;
	IdTable<Listener> listeners;
	u32 waiting_listeners = 0;
	Quota regions;
	Quota device_memory;

	// An extended adapter's.
	Heap heap;
	Pool doorbells;
	Pages kernel_doorbell;

private:
	// The words that the adapter writes by DMA.
	struct IndexWords {
		SharedWord<u16> hint_counter;
		SharedWord<u16> request_consumer;
		SharedWord<u16> reply_producer;
		SharedWord<u16> event_producer;
	};

	Result<> read_info();
	Result<> open();
	Result<> learn_limits();
	Result<> learn_extension();
	Result<> make_tables();

	DmaBuffer index_words_;
	DmaBuffer qp_index_words_;
	c2_properties properties_{};
	u32 max_region_pages_ = 0;
	bool initialised_ = false;
	bool opened_ = false;
};

} // namespace c2::driver
