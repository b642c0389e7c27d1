// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#pragma once

#include <c2link/base.h>

#include <functional>

namespace c2link {
namespace detail {
class Reactor;
}

// Drives the objects that are made from it, and must outlive them. They all belong to one thread.
// Handlers run only inside dispatch() and run(), which pass on any exception that they throw.
// A handler may close or destroy any object but the loop; a destroyed object calls no handler.
class Loop {
public:
	Loop();
	~Loop();
	Loop(const Loop &) = delete;
	Loop &operator=(const Loop &) = delete;

	// Readable whenever dispatch() has something to do.
	int fd() const;
	// Does a bounded amount of work without waiting.
	void dispatch();
	// Dispatches until stop(). After any work it spins for `busy_poll` before it sleeps.
	void run(Duration busy_poll = {});
	void stop();

	// How much memory the loop's channels may register for long messages, all together.
	static constexpr size_t default_long_message_budget = size_t{64} << 20;
	void set_long_message_budget(size_t bytes);

private:
	friend detail::Access;
	explicit Loop(std::unique_ptr<detail::Reactor> reactor);

	std::unique_ptr<detail::Reactor> reactor_;
};

class Timer : public detail::Handle {
public:
	Timer(Loop &loop, std::function<void()> on_expiry);

	// Fires once. Replaces any earlier start.
	void start(Duration delay);
	void cancel();
};

} // namespace c2link
