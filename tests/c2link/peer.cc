// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The programs that tests/guest/test_c2link.py and the benchmark run in the guests.
#include "partner.h"
#include "traffic.h"

#include <c2link/group.h>

#include <poll.h>
#include <rdma/rdma_cma.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <utility>

namespace {

// The linker's --wrap shows us the library's connections, so that we can break them.
std::vector<rdma_cm_id *> connections;

} // namespace

extern "C" {

int __real_rdma_create_qp(rdma_cm_id *id, ibv_pd *pd, ibv_qp_init_attr *attributes);
void __real_rdma_destroy_qp(rdma_cm_id *id);

int __wrap_rdma_create_qp(rdma_cm_id *id, ibv_pd *pd, ibv_qp_init_attr *attributes)
{
	const int result = __real_rdma_create_qp(id, pd, attributes);
	if (result == 0)
		connections.push_back(id);
	return result;
}

void __wrap_rdma_destroy_qp(rdma_cm_id *id)
{
	std::erase(connections, id);
	__real_rdma_destroy_qp(id);
}
}

namespace c2link::test {
namespace {

using Arguments = std::vector<std::string>;
using Clock = std::chrono::steady_clock;

constexpr const char *usage = R"(usage: c2link_peer MODE HOST PORT ...
  partner HOST PORT                  the far end of c2link_device_test
  flows HOST PORT PEER               16 flows of a session, driven from standard input
  stuck HOST PORT                    fill a channel to a partner, and wait for its end
  group HOST 0 GROUP                 a member, driven from standard input
  serve HOST PORT SIZE SPIN_US       the far end of the next three
  latency | in-place | copied HOST PORT SIZE SPIN_US COUNT)";

void say(const std::string &line)
{
	std::puts(line.c_str());
	std::fflush(stdout);
}

// Commands are lines of a letter and a number, and each has one line as its answer.
void serve_commands(Loop &loop, const std::function<std::string(char, uint64_t)> &command)
{
	say("ready");
	std::array<pollfd, 2> descriptors{{{loop.fd(), POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}}};
	while (poll(descriptors.data(), descriptors.size(), -1) >= 0) {
		if (descriptors[0].revents)
			loop.dispatch();
		if (!descriptors[1].revents)
			continue;
		std::array<char, 64> line{};
		if (read(STDIN_FILENO, line.data(), line.size() - 1) <= 0)
			return;
		say(command(line[0], std::strtoull(&line[1], nullptr, 10)));
	}
}

// Breaks one of the session's two lanes. After a lost link, calls that were given up may still get
// through. They cannot be told from the lanes, so while there are any, every connection is broken.
void break_connection(uint64_t lane)
{
	std::vector<ibv_qp *> live;
	for (const rdma_cm_id *id : connections) {
		ibv_qp_attr attributes{};
		ibv_qp_init_attr unused{};
		if (ibv_query_qp(id->qp, &attributes, IBV_QP_STATE, &unused) == 0 &&
		    attributes.qp_state == IBV_QPS_RTS)
			live.push_back(id->qp);
	}
	if (live.size() == 2)
		live = {live.at(lane)};
	ibv_qp_attr attributes{.qp_state = IBV_QPS_ERR};
	for (ibv_qp *qp : live)
		ibv_modify_qp(qp, &attributes, IBV_QP_STATE);
}

// In seconds.
std::string age_of(std::optional<Clock::time_point> event)
{
	if (!event)
		return "none";
	return std::to_string(std::chrono::duration<double>(Clock::now() - *event).count());
}

// The commands are:
//   s N  send N more datagrams on each port
//   r N  break the control (0) or the data (1) lane
//   p N  pause (1) or resume (0) reading the first port
//   c    close the session
//   t    answer how long ago a timeout first broke the session, counting from the last `t`
// Any but `t` is answered with the session's progress.
void flows(Loop &loop, const Address &here, const Arguments &arguments)
{
	const Address peer(arguments.at(0), here.port);
	SessionState state = SessionState::created;
	uint64_t breaks = 0;
	std::optional<Clock::time_point> first_timeout;
	const auto on_status = [&](const SessionStatus &status) {
		std::fprintf(stderr, "%s: %s\n", describe(status.state), status.detail.c_str());
		if (status.state == SessionState::failed)
			throw Error(status.reason, status.detail);
		state = status.state;
		breaks += state == SessionState::error;
		if (state == SessionState::error && status.reason == Reason::timed_out &&
		    !first_timeout)
			first_timeout = Clock::now();
	};
	Node node(loop, here, {on_status}, {.keepalive = 300ms, .connect_timeout = 2s});
	std::list<Flow> all;
	for (uint16_t port = 1; port <= 16; port++)
		all.emplace_back(node, port, peer, 1000);

	serve_commands(loop, [&](char command, uint64_t number) {
		if (command == 't')
			return age_of(std::exchange(first_timeout, {}));
		if (command == 's') {
			for (Flow &flow : all)
				flow.send(number);
		} else if (command == 'r') {
			break_connection(number);
		} else if (command == 'p') {
			all.front().reading = number == 0;
			all.front().read();
		} else if (command == 'c') {
			node.close(peer);
		}
		std::string answer = std::string(describe(state)) + " " + std::to_string(breaks) +
				     " " + std::to_string(node.unacknowledged(peer)) + " " +
				     std::to_string(all.front().last_refusal == Reason::stalled);
		for (const Flow &flow : all)
			answer += " " + std::to_string(flow.received);
		return answer;
	});
}

void stuck(Loop &loop, const Address &partner)
{
	uint64_t sends = 0;
	uint64_t completions = 0;
	const auto fill = [&](Channel &self) {
		while (self.send(pattern(10), sends) == Reason::ok)
			if (++sends == Partner::receive_depth + ChannelOptions().send_depth)
				say("full");
	};
	const auto on_status = [&](Channel &self, const Status &status) {
		fill(self);
		if (status.state == State::closed) {
			say(std::to_string(completions) + " of " + std::to_string(sends) +
			    " completed: " + describe(status.reason));
			loop.stop();
		}
	};
	const auto on_sent = [&](Channel &, uint64_t tag, Reason) {
		if (tag != completions++)
			throw std::runtime_error("a send completed out of turn");
	};
	const Channel channel(loop, Partner::at(partner, Partner::channels),
			      {on_status, {}, on_sent, fill}, {.connection = {bytes_of("deaf")}});
	loop.run();
}

void group(Loop &loop, const Address &here, const Arguments &arguments)
{
	std::string heard;
	const auto on_datagram = [&](Group &, Bytes bytes) {
		heard += std::ranges::equal(bytes, pattern(bytes.size()))
				 ? " " + std::to_string(bytes.size())
				 : " garbage";
	};
	std::optional<Group> member(std::in_place, loop, here, Address(arguments.at(0), 0),
				    Group::Handlers{on_datagram});
	serve_commands(loop, [&](char command, uint64_t size) -> std::string {
		if (command == 's')
			return describe(member->send(pattern(size)));
		if (command == 'm')
			return std::to_string(member->max_datagram());
		if (command == 'l')
			member.reset();
		return "heard" + heard;
	});
}

// Short messages are returned, which for long ones happens only to an empty one at the end.
void serve(Loop &loop, const Address &here, const Arguments &arguments)
{
	Channel::Handlers handlers;
	handlers.on_message = [](Channel &self, Bytes message) {
		if (message.size() <= ChannelOptions().buffer_size &&
		    self.send(message) != Reason::ok)
			throw std::runtime_error("cannot answer");
	};
	handlers.on_status = [&](Channel &, const Status &status) {
		if (status.state == State::closed)
			loop.stop();
	};
	std::optional<Channel> channel;
	const Listener listener(loop, here, Layer::channel, [&](Request request) {
		channel.emplace(std::move(request), handlers);
	});
	loop.run(Duration(std::stoi(arguments.at(1))));
}

void measure(Loop &loop, const Address &server, const Arguments &arguments,
	     const std::function<void(Channel &)> &start, Channel::Handlers handlers)
{
	handlers.on_status = [&](Channel &self, const Status &status) {
		if (status.state == State::connected)
			start(self);
		else if (status.reason == Reason::closed)
			loop.stop();
		else
			throw Error(status.reason, status.detail);
	};
	const Channel channel(loop, server, handlers);
	loop.run(Duration(std::stoi(arguments.at(1))));
}

// Prints half of the median round trip in microseconds, as perftest does.
void latency(Loop &loop, const Address &server, const Arguments &arguments)
{
	const std::vector<std::byte> message = pattern(std::stoi(arguments.at(0)));
	const size_t count = std::stoul(arguments.at(2));
	std::vector<Clock::time_point> times;
	times.reserve(count + 1);
	const auto ping = [&](Channel &self) {
		const bool more = times.size() < count;
		if (more && self.send(message) != Reason::ok)
			throw std::runtime_error("cannot send");
		times.push_back(Clock::now());
		if (!more)
			self.close();
	};
	measure(loop, server, arguments, ping,
		{.on_message = [&](Channel &self, Bytes) { ping(self); }});
	std::vector<double> trips(count);
	for (size_t i = 0; i < count; i++)
		trips[i] = std::chrono::duration<double, std::micro>(times.at(i + 1) - times[i])
				   .count();
	std::ranges::sort(trips);
	say(std::to_string(trips[count / 2] / 2));
}

// Prints MiB/s, timed until the receiver has answered the last message.
void bandwidth(Loop &loop, const Address &server, const Arguments &arguments, bool in_place)
{
	const std::vector<std::byte> message = pattern(std::stoi(arguments.at(0)));
	const size_t count = std::stoul(arguments.at(2));
	size_t sent = 0;
	Clock::time_point start;
	const auto pump = [&](Channel &self) {
		if (sent == 0)
			start = Clock::now();
		for (; sent <= count && self.writable(); sent++) {
			const size_t size = sent < count ? message.size() : 0;
			std::optional<Buffer> buffer = in_place ? self.acquire(size) : std::nullopt;
			if ((buffer ? self.send(*buffer, size)
				    : self.send(Bytes(message).first(size))) != Reason::ok)
				throw std::runtime_error("cannot send");
		}
	};
	const auto finish = [&](Channel &self, Bytes) {
		const std::chrono::duration<double> time = Clock::now() - start;
		say(std::to_string(static_cast<double>(count * message.size()) / (1 << 20) /
				   time.count()));
		self.close();
	};
	measure(loop, server, arguments, pump, {.on_message = finish, .on_writable = pump});
}

void run(const std::string &mode, const Address &address, const Arguments &arguments)
{
	Loop loop;
	if (mode == "partner") {
		const Partner partner(loop, address);
		say("ready");
		loop.run();
	} else if (mode == "flows") {
		flows(loop, address, arguments);
	} else if (mode == "stuck") {
		stuck(loop, address);
	} else if (mode == "group") {
		group(loop, address, arguments);
	} else if (mode == "serve") {
		serve(loop, address, arguments);
	} else if (mode == "latency") {
		latency(loop, address, arguments);
	} else if (mode == "in-place" || mode == "copied") {
		bandwidth(loop, address, arguments, mode == "in-place");
	} else {
		throw std::invalid_argument(usage);
	}
}

} // namespace
} // namespace c2link::test

int main(int argc, char **argv)
try {
	if (argc < 4)
		throw std::invalid_argument(c2link::test::usage);
	std::signal(SIGPIPE, SIG_IGN); // siw raises it
	c2link::test::run(argv[1], {argv[2], static_cast<uint16_t>(std::stoi(argv[3]))},
			  {argv + 4, argv + argc});
} catch (const std::exception &error) {
	std::fprintf(stderr, "c2link_peer: %s\n", error.what());
	return 1;
}
