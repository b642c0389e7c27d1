// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A network of iWARP devices in virtual time. The seed decides everything that it does.
#pragma once

#include "link.h"
#include "testbed.h"

#include <list>

namespace c2link::test {

struct SimulatedEnd;
class SimulatedHost;
class SimulatedLink;
class SimulatedListener;

class World {
public:
	explicit World(uint64_t seed) : random_state_(seed) {}
	World(const World &) = delete;
	World &operator=(const World &) = delete;

	// Host n has the addresses 192.0.2.n and 198.51.100.n. They are numbered from 1.
	Loop &add_host();
	static Address address(int host, uint16_t port, bool second = false);

	bool run_until(const std::function<bool()> &done, Duration limit = 600s);
	void run_for(Duration time)
	{
		run_until([] { return false; }, time);
	}
	Duration now() const { return now_.time_since_epoch(); }
	uint64_t random(uint64_t bound);

	// Faults. After a reset, one end may be left to find out for itself.
	bool reset_a_connection();
	void cut(const Address &address, Duration time);
	void remove_device(int host, Duration time);

	// Each new connection's delay, which is random unless this is set.
	std::function<Duration()> latency;
	bool locks_any_memory = true;
	size_t largest_registration = SIZE_MAX;
	size_t bytes_written = 0; // By RDMA Write.
	// What would be fatal on a real device, such as a Send that finds no receive.
	std::vector<std::string> violations;
	size_t open_connections() const;
	size_t registered_bytes(int host) const;

private:
	friend SimulatedHost;
	friend SimulatedLink;
	friend SimulatedListener;

	struct Site {
		Site(World &world, int number);
		SimulatedHost *host;
		Loop loop;
	};

	void at(detail::Time time, std::function<void()> event)
	{
		events_.emplace(time, std::move(event));
	}
	bool is_cut(Address address) const;

	uint64_t random_state_;
	detail::Time now_{1s};
	std::multimap<detail::Time, std::function<void()>> events_;
	std::map<Address, detail::Time> cut_until_;
	std::map<Address, SimulatedListener *> listeners_;
	std::list<std::shared_ptr<SimulatedEnd>> ends_;
	uint16_t next_port_ = 40000;
	std::list<Site> sites_;
};

} // namespace c2link::test
