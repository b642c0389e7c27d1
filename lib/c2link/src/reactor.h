// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The implementation of a Loop: timers and the lifetimes of objects. A subclass supplies the
// network, which is verbs in the library and a simulation in the tests.
#pragma once

#include "budget.h"

#include <c2link/connection.h>

#include <exception>
#include <map>
#include <utility>

namespace c2link::detail {

using Time = std::chrono::time_point<std::chrono::steady_clock, Duration>;

template <typename T>
using Owned = std::unique_ptr<T, Discard>;

template <typename T, typename... Arguments>
Owned<T> make_part(Arguments &&...arguments)
{
	return Owned<T>(new T(std::forward<Arguments>(arguments)...));
}

class Alarm;
class Link;

class Reactor {
public:
	enum class PollMode : uint8_t {
		cqs_only, // Polls the completion queues, and so makes no system call.
		unarmed,  // Also looks at the descriptors and the clock, but arms no queue.
		armed,	  // Also arms the queues, so that fd() signals whatever comes next.
		blocking, // The same, and waits until there is something to do.
	};

	struct Listening {
		std::function<void(Owned<Link>, Bytes private_data)> on_request;
		std::function<void()> on_lost;
	};

	Reactor() = default;
	Reactor(const Reactor &) = delete;
	Reactor &operator=(const Reactor &) = delete;
	virtual ~Reactor() = default;

	virtual int fd() const = 0;
	virtual Time now() const = 0;
	virtual uint64_t random() = 0;
	// Whether the process may register memory without limit.
	virtual bool locks_any_memory() const = 0;
	virtual Owned<Link> dial(const Address &peer, Duration timeout) = 0;
	// Fills in the port, if it is 0.
	virtual Owned<Part> listen(Address &address, int backlog, Listening events) = 0;

	void dispatch();
	void run(Duration busy_poll);
	void stop() { stopping_ = true; }
	bool is_dispatching() const { return dispatching_; }
	Budget &budget() { return budget_; }

protected:
	// Delivers the network's events. Returns whether there were any.
	virtual bool poll(PollMode mode) = 0;
	// Makes the descriptor readable at that time or before.
	virtual void wake_at(Time time) = 0;

private:
	friend Alarm;
	friend Part;
	friend Discard;
	// Alarms that are due at once have the time zero, so that they need no clock.
	using Alarms = std::map<std::pair<Time, uint64_t>, Alarm *>;

	void enter();
	void leave();
	bool run_turn(PollMode mode);
	bool fire_alarms(Time time);
	bool has_urgent_alarm() const;
	bool interrupted() const { return stopping_ || thrown_; }

	Budget budget_;
	Alarms alarms_;
	uint64_t alarms_started_ = 0;
	std::vector<std::unique_ptr<Part>> discarded_;
	std::exception_ptr thrown_;
	bool dispatching_ = false;
	bool stopping_ = false;
};

// An object that may be dropped while one of its own methods is on the stack. It then releases
// its resources and calls no more handlers, but its memory lasts until the reactor's turn is over.
class Part {
public:
	explicit Part(Reactor &reactor) : reactor_(reactor) {}
	Part(const Part &) = delete;
	Part &operator=(const Part &) = delete;
	virtual ~Part() = default;

	Reactor &reactor() const { return reactor_; }
	bool discarded() const { return discarded_; }

protected:
	virtual void release() noexcept {}

	// Calls the program. What it throws waits until the library's state is whole again.
	template <typename Handler, typename... Arguments>
	void call(const Handler &handler, Arguments &&...arguments)
	{
		if (discarded_ || !handler)
			return;
		try {
			handler(std::forward<Arguments>(arguments)...);
		} catch (...) {
			if (!reactor_.thrown_)
				reactor_.thrown_ = std::current_exception();
		}
	}

private:
	friend Discard;
	Reactor &reactor_;
	bool discarded_ = false;
};

// A timer that is a member of a Part. It never fires once that Part is discarded.
class Alarm {
public:
	Alarm(Part &owner, std::function<void()> action) : owner_(owner), action_(std::move(action))
	{
	}
	Alarm(const Alarm &) = delete;
	Alarm &operator=(const Alarm &) = delete;
	~Alarm() { cancel(); }

	void start(Duration delay);
	// Fires as soon as the present work is done. Repeated calls make it fire only once.
	void soon();
	void cancel();
	bool pending() const { return pending_; }

private:
	friend Reactor;
	Part &owner_;
	std::function<void()> action_;
	Reactor::Alarms::iterator place_;
	bool pending_ = false;
};

// Gives the library access to the private parts of its public classes.
struct Access {
	static Reactor &reactor(Loop &loop) { return *loop.reactor_; }
	static Loop make_loop(std::unique_ptr<Reactor> reactor) { return Loop(std::move(reactor)); }

	template <typename Core, typename... Arguments>
	static Core &create(Handle &handle, Arguments &&...arguments)
	{
		handle.part_ = make_part<Core>(std::forward<Arguments>(arguments)...);
		return core<Core>(handle);
	}

	template <typename Core>
	static Core &core(const Handle &handle)
	{
		return static_cast<Core &>(*handle.part_);
	}

	static Request make_request(Owned<Part> part, const Address &peer, Bytes data,
				    Limits limits);
	static Owned<Part> &part(Request &request) { return request.part_; }
};

inline void require(bool condition, const char *message)
{
	if (!condition)
		throw Error(Reason::invalid_argument, message);
}

} // namespace c2link::detail
