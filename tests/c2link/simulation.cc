// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "simulation.h"

#include "partner.h"
#include "wire.h"

#include <algorithm>
#include <deque>

namespace c2link::test {

using detail::LinkEvents;
using detail::Owned;
using detail::Remote;
using detail::Time;
using detail::Work;

namespace {

constexpr Limits device_limits{255, 255, 255};

using Data = std::vector<std::byte>;

} // namespace

class SimulatedHost final : public detail::Reactor {
public:
	SimulatedHost(World &owner, int host_number) : world(owner), number(host_number) {}

	int fd() const override { return -1; }
	Time now() const override { return world.now_; }
	uint64_t random() override { return world.random(UINT64_MAX); }
	bool locks_any_memory() const override { return world.locks_any_memory; }
	Owned<detail::Link> dial(const Address &peer, Duration timeout) override;
	Owned<detail::Part> listen(Address &address, int backlog, Listening events) override;

	bool has_device() const { return world.now_ >= removed_until; }
	Time next_wake() const { return pending_events.empty() ? wake_ : Time(); }

	World &world;
	int number;
	Time removed_until;
	std::deque<std::function<void()>> pending_events;

private:
	bool poll(PollMode /*mode*/) override
	{
		wake_ = Time::max();
		const auto batch = std::exchange(pending_events, {});
		for (const auto &item : batch)
			item();
		return !batch.empty();
	}

	void wake_at(Time time) override { wake_ = std::min(wake_, time); }

	Time wake_ = Time::max();
};

// The device's side of a link, which packets in flight keep alive.
struct SimulatedEnd : std::enable_shared_from_this<SimulatedEnd> {
	SimulatedEnd(SimulatedHost &owner, const Address &from, const Address &to)
		: host(owner), local(from), peer(to)
	{
	}

	void queue_event(std::function<void(LinkEvents &)> event)
	{
		if (broken)
			return;
		host.pending_events.emplace_back(
			[self = shared_from_this(), event = std::move(event)] {
				if (LinkEvents *events = self->events ? self->events() : nullptr)
					event(*events);
			});
	}

	void fail(Reason reason, const Data &data = {})
	{
		queue_event([=](LinkEvents &to) { to.ended(reason, {}, data); });
		broken = true;
	}

	SimulatedHost &host;
	Address local;
	Address peer;
	std::function<LinkEvents *()> events; // Empty once the link is gone.
	std::weak_ptr<SimulatedEnd> other;
	Duration latency{};
	Time last_arrival;
	std::deque<Work> receives;
	std::vector<std::span<std::byte>> writable; // By key.
	size_t registered_bytes = 0;
	uint32_t free_sends = 0;
	uint32_t receive_depth = 0;
	bool may_send = false;
	bool broken = false;
	bool drops_packets = false; // Once one packet is lost, all later ones are too.
};

class SimulatedListener final : public detail::Part {
public:
	SimulatedListener(SimulatedHost &owner, const Address &address,
			  detail::Reactor::Listening handlers)
		: Part(owner), host(owner), events(std::move(handlers)), address_(address)
	{
		if (!host.world.listeners_.emplace(address, this).second)
			throw Error(Reason::address_in_use, "the simulated address is in use");
	}

	SimulatedHost &host;
	detail::Reactor::Listening events;

private:
	void release() noexcept override { host.world.listeners_.erase(address_); }

	Address address_;
};

class SimulatedLink final : public detail::Link {
public:
	using End = std::shared_ptr<SimulatedEnd>;

	SimulatedLink(End end, bool asked)
		: Link(end->host), world_(end->host.world), end_(std::move(end)), asked_(asked)
	{
		end_->events = [this] { return events(); };
		world_.ends_.push_back(end_);
	}

	Address peer() const override { return end_->peer; }
	Limits limits() const override { return device_limits; }
	rdma_cm_id *id() const override { return nullptr; }

	uint32_t register_local(std::span<std::byte> memory) override
	{
		if (memory.size() > world_.largest_registration)
			throw Error(Reason::no_resources, "the simulated memory cannot be locked");
		end_->registered_bytes += memory.size();
		return 1;
	}

	void deregister(std::span<std::byte> memory) override
	{
		end_->registered_bytes -= memory.size();
		for (std::span<std::byte> &region : end_->writable)
			if (region.data() == memory.data())
				region = {};
	}

	void create_queues(uint32_t send_depth, uint32_t receive_depth) override
	{
		end_->free_sends = send_depth;
		end_->receive_depth = receive_depth;
	}

	Remote register_for_writes(std::span<std::byte> memory) override
	{
		register_local(memory);
		end_->writable.push_back(memory);
		return {region_address, static_cast<uint32_t>(end_->writable.size() - 1)};
	}

	void connect(Bytes private_data) override
	{
		end_->latency =
			world_.latency
				? world_.latency()
				: Duration(5 + world_.random(world_.random(8) ? 200 : 20'000));
		world_.at(world_.now_ + end_->latency,
			  [&world = world_, caller = end_,
			   data = Data(private_data.begin(), private_data.end())] {
				  if (!caller->broken && !world.is_cut(caller->peer) &&
				      !world.is_cut(caller->local))
					  deliver_connect_request(world, caller, data);
			  });
	}

	void accept(Bytes private_data) override
	{
		if (end_->broken)
			throw Error(Reason::disconnected, "the simulated caller has gone");
		asked_ = false;
		end_->queue_event([](LinkEvents &to) { to.established({}); });
		transmit(end_, [data = Data(private_data.begin(), private_data.end())](
				       SimulatedEnd &caller) {
			caller.may_send = true;
			caller.queue_event([data](LinkEvents &to) { to.established(data); });
		});
	}

	void reject(Bytes private_data) override
	{
		if (std::exchange(asked_, false))
			transmit(end_, [data = Data(private_data.begin(), private_data.end())](
					       SimulatedEnd &caller) {
				caller.fail(data.empty() ? Reason::refused : Reason::rejected,
					    data);
			});
	}

	void receive(std::span<const Work> buffers) override
	{
		end_->receives.insert(end_->receives.end(), buffers.begin(), buffers.end());
		if (end_->receives.size() > end_->receive_depth)
			world_.violations.emplace_back("a receive queue overflowed");
	}

	void send(const Work &work) override
	{
		post(work, [](const End &from, Data data) {
			transmit(from,
				 [data = std::move(data)](SimulatedEnd &to) { place(to, data); });
		});
	}

	void write(const Work &work, Remote target) override { post_write(work, target, true); }

	void write_and_send(const Work &written, Remote target, const Work &sent) override
	{
		post_write(written, target, false);
		send(sent);
	}

	static void transmit(const End &from, std::function<void(SimulatedEnd &)> arrive)
	{
		World &world = from->host.world;
		from->drops_packets |= world.is_cut(from->local) || world.is_cut(from->peer);
		if (from->drops_packets)
			return;
		from->last_arrival = std::max(from->last_arrival + 1us, world.now_ + from->latency);
		world.at(from->last_arrival, [to = from->other.lock(), arrive = std::move(arrive)] {
			if (to && !to->broken)
				arrive(*to);
		});
	}

private:
	static constexpr uint64_t region_address = 0x1000;

	static void place(SimulatedEnd &to, Bytes data, Remote target)
	{
		const uint64_t offset = target.address - region_address;
		if (target.key < to.writable.size() && offset <= to.writable[target.key].size() &&
		    data.size() <= to.writable[target.key].size() - offset)
			std::ranges::copy(data, to.writable[target.key].subspan(offset).begin());
		else
			to.fail(Reason::device_error);
	}

	static void deliver_connect_request(World &world, const End &caller, const Data &data)
	{
		const auto found = world.listeners_.find(caller->peer);
		if (found == world.listeners_.end() || !found->second->host.has_device()) {
			caller->fail(Reason::refused);
			return;
		}
		auto called = std::make_shared<SimulatedEnd>(found->second->host, caller->peer,
							     caller->local);
		called->latency = caller->latency;
		called->other = caller;
		caller->other = called;
		called->host.pending_events.emplace_back([&world, called, data] {
			auto link = detail::make_part<SimulatedLink>(called, true);
			if (const auto listener = world.listeners_.find(called->local);
			    listener != world.listeners_.end())
				listener->second->events.on_request(std::move(link), data);
		});
	}

	static void place(SimulatedEnd &to, const Data &data)
	{
		to.may_send = true;
		if (to.receives.empty()) {
			to.host.world.violations.emplace_back("a Send found no receive");
			to.fail(Reason::device_error);
		} else if (const Work work = to.receives.front(); data.size() > work.bytes.size()) {
			to.fail(Reason::too_large);
		} else {
			to.receives.pop_front();
			std::copy(data.begin(), data.end(), work.bytes.begin());
			to.queue_event([id = work.id, size = data.size()](LinkEvents &events) {
				events.received(id, size);
			});
		}
	}

	// In two parts, so that the target can be caught half written.
	void post_write(const Work &work, Remote target, bool signalled)
	{
		world_.bytes_written += work.bytes.size();
		const auto depart = [target](const End &from, const Data &data) {
			for (const size_t size :
			     {from->host.world.random(data.size() + 1), data.size()})
				transmit(from, [=](SimulatedEnd &to) {
					place(to, Bytes(data).first(size), target);
				});
		};
		post(work, depart, signalled);
	}

	// The memory is read a little later, and the request completes whether or not it arrives.
	void post(const Work &work, std::function<void(const End &, Data)> depart,
		  bool signalled = true)
	{
		if (!end_->may_send)
			world_.violations.emplace_back("the acceptor sent first");
		if (end_->free_sends-- == 0)
			world_.violations.emplace_back("a send queue overflowed");
		world_.at(world_.now_ + 2us,
			  [end = end_, work, signalled, depart = std::move(depart)] {
				  if (end->broken)
					  return;
				  depart(end, {work.bytes.begin(), work.bytes.end()});
				  end->queue_event([&free = end->free_sends, id = work.id,
						    signalled](LinkEvents &to) {
					  free++;
					  if (signalled)
						  to.sent(id);
				  });
			  });
	}

	void release() noexcept override
	{
		reject({});
		transmit(end_, [](SimulatedEnd &to) { to.fail(Reason::disconnected); });
		end_->broken = true;
		end_->events = {};
		world_.ends_.remove(end_);
	}

	World &world_;
	End end_;
	bool asked_;
};

Owned<detail::Link> SimulatedHost::dial(const Address &peer, Duration /*timeout*/)
{
	if (!has_device())
		throw Error(Reason::unreachable, "the simulated device is absent");
	Address local = peer;
	local.ip.back() = number;
	local.port = world.next_port_++;
	const auto end = std::make_shared<SimulatedEnd>(*this, local, peer);
	end->queue_event([](LinkEvents &to) { to.routed(); });
	return detail::make_part<SimulatedLink>(end, false);
}

Owned<detail::Part> SimulatedHost::listen(Address &address, int /*backlog*/, Listening events)
{
	if (!has_device())
		throw Error(Reason::unreachable, "the simulated device is absent");
	if (address.port == 0)
		address.port = world.next_port_++;
	return detail::make_part<SimulatedListener>(*this, address, std::move(events));
}

World::Site::Site(World &world, int number)
	: host(new SimulatedHost(world, number)),
	  loop(detail::Access::make_loop(std::unique_ptr<detail::Reactor>(host)))
{
}

Loop &World::add_host()
{
	return sites_.emplace_back(*this, sites_.size() + 1).loop;
}

Address World::address(int host, uint16_t port, bool second)
{
	return {(second ? "198.51.100." : "192.0.2.") + std::to_string(host), port};
}

// SplitMix64, since the standard's distributions differ from one library to the next.
uint64_t World::random(uint64_t bound)
{
	uint64_t z = random_state_ += 0x9e3779b97f4a7c15;
	z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
	z = (z ^ z >> 27) * 0x94d049bb133111eb;
	return (z ^ z >> 31) % bound;
}

bool World::run_until(const std::function<bool()> &done, Duration limit)
{
	const Time deadline = now_ + limit;
	while (!done()) {
		Time next = events_.empty() ? Time::max() : events_.begin()->first;
		for (const Site &site : sites_)
			next = std::min(next, site.host->next_wake());
		now_ = std::clamp(next, now_, deadline);
		if (next > deadline)
			return false;
		while (!events_.empty() && events_.begin()->first <= now_)
			events_.extract(events_.begin()).mapped()();
		for (Site &site : sites_)
			if (site.host->next_wake() <= now_)
				site.loop.dispatch();
	}
	return true;
}

size_t World::open_connections() const
{
	return ends_.size() / 2;
}

size_t World::registered_bytes(int host) const
{
	size_t sum = 0;
	for (const auto &end : ends_)
		sum += end->host.number == host ? end->registered_bytes : 0;
	return sum;
}

bool World::reset_a_connection()
{
	if (ends_.empty())
		return false;
	const auto end = *std::next(ends_.begin(), static_cast<long>(random(ends_.size())));
	end->drops_packets |= random(4) == 0;
	end->fail(Reason::disconnected);
	return true;
}

void World::cut(const Address &address, Duration time)
{
	Address host = address;
	host.port = 0;
	cut_until_[host] = now_ + time;
}

bool World::is_cut(Address address) const
{
	address.port = 0;
	const auto found = cut_until_.find(address);
	return found != cut_until_.end() && now_ < found->second;
}

void World::remove_device(int host, Duration time)
{
	SimulatedHost &victim = *std::next(sites_.begin(), host - 1)->host;
	victim.removed_until = now_ + time;
	for (const auto &end : ends_) {
		if (&end->host == &victim) {
			end->drops_packets = true;
			end->fail(Reason::device_removed);
		}
	}
	for (const auto &[address, listener] : listeners_) {
		if (&listener->host == &victim)
			victim.pending_events.emplace_back([this, address] {
				if (const auto found = listeners_.find(address);
				    found != listeners_.end())
					found->second->events.on_lost();
			});
	}
}

namespace {

class SimulatedTestbed final : public Testbed {
public:
	Loop &loop() override { return loop_; }
	Address here() const override { return World::address(1, 0); }
	Address there() const override { return World::address(2, 7000); }
	Limits limits(Layer layer) const override { return wire::limits_of(layer, device_limits); }

	bool run_until(const std::function<bool()> &done, Duration limit) override
	{
		const bool result = world_.run_until(done, limit);
		if (!world_.violations.empty())
			throw std::runtime_error(world_.violations.front());
		return result;
	}

private:
	World world_{1};
	Loop &loop_ = world_.add_host();
	Partner partner_{world_.add_host(), there()};
};

} // namespace

std::unique_ptr<Testbed> Testbed::make()
{
	return std::make_unique<SimulatedTestbed>();
}

} // namespace c2link::test
