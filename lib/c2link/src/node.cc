// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A node's ports and sessions, and the incoming connections that belong to no session yet.
#include "address.h"
#include "session_core.h"

#include <algorithm>

namespace c2link {
namespace detail {
namespace {

using Refusal = wire::Frame::Refusal;

class NodeCore;

class PortCore final : public Part {
public:
	PortCore(NodeCore &node, Port &self, uint16_t number, Port::Handlers handlers);

	Reason send(const Address &peer, uint16_t port, Bytes bytes);
	std::optional<Datagram> receive();

private:
	friend NodeCore;
	void release() noexcept override;
	void notify_readable() { call(handlers_.on_readable, self_); }
	void notify_writable() { call(handlers_.on_writable, self_); }

	NodeCore *node_; // Null once the node is gone.
	Port &self_;
	uint16_t number_;
	Port::Handlers handlers_;
	std::deque<Datagram> unread_;
	size_t unread_cost_ = 0;
	bool stalling_ = false;
	bool waits_to_write_ = false;
};

class NodeCore final : public Part, public SessionHost, private Lane::Owner {
public:
	NodeCore(Loop &owner, const Address &name, Node::Handlers handlers,
		 NodeOptions node_options);

	void add_address(const Address &peer, const Address &other);
	Session *find(const Address &peer) const;
	void bind(PortCore &port);
	void unbind(PortCore &port);
	Reason send(PortCore &port, const Address &peer, const wire::Record &record);
	void resume(PortCore &port);

private:
	void release() noexcept override;
	Session *open(const Address &peer);
	PortCore *find_port(uint16_t number) const;
	void run_handlers();

	void on_request(Request request);
	void lane_frame(Lane &lane, const wire::Frame &hello) override;
	void lane_broke(Lane &lane, Reason /*reason*/, const std::string & /*detail*/) override
	{
		unidentified_lanes_.erase(&lane);
	}
	std::optional<Refusal> admit(Lane &lane, const wire::Frame &hello);

	Delivery deliver(const Session &session, const wire::Record &record) override;
	void report(SessionStatus status) override;
	void report_no_port(const Address &peer, uint16_t port) override;
	void wake_writers() override;
	Address route(const Address &peer, size_t turn) const override;
	void forget(const Session &session) override;

	Node::Handlers handlers_;
	std::deque<Listener> listeners_;
	std::map<Lane *, Owned<Lane>> unidentified_lanes_;
	std::map<Address, Owned<Session>> sessions_;
	std::map<Address, std::vector<Address>> routes_;
	std::map<uint16_t, PortCore *> ports_;
	uint64_t sessions_opened_ = 0;

	// The events whose handlers have yet to be called.
	std::deque<SessionStatus> reports_;
	std::set<std::pair<Address, uint16_t>> missing_ports_;
	std::vector<uint16_t> readable_;
	std::vector<uint16_t> writers_;
	bool wake_writers_ = false;
	size_t unreported_endings_ = 0;
	Alarm handlers_due_{*this, [this] { run_handlers(); }};
};

NodeCore::NodeCore(Loop &owner, const Address &name, Node::Handlers handlers,
		   NodeOptions node_options)
	: Part(Access::reactor(owner)), SessionHost(owner, std::move(node_options)),
	  handlers_(std::move(handlers))
{
	require(!is_wildcard(name) && name.scope == 0,
		"a node's address is its name, so it cannot be a wildcard or link-local");
	require(std::min({options.keepalive, options.connect_timeout, options.give_up_after}) >
			Duration(),
		"keepalive, connect_timeout and give_up_after must be positive");
	require(options.port_capacity > 0 && options.max_sessions > 0,
		"port_capacity and max_sessions must be positive");
	const auto handler = [this](Request request) { on_request(std::move(request)); };
	address = listeners_.emplace_back(loop, name, Layer::channel, handler).address();
	for (const Address &other : options.other_addresses)
		listeners_.emplace_back(loop, other, Layer::channel, handler);
}

void NodeCore::release() noexcept
{
	for (const auto &[number, port] : ports_)
		port->node_ = nullptr;
	ports_.clear();
	sessions_.clear();
	unidentified_lanes_.clear();
	listeners_.clear();
}

// Sessions

void NodeCore::add_address(const Address &peer, const Address &other)
{
	std::vector<Address> &others = routes_[peer];
	if (other != peer && std::ranges::find(others, other) == others.end())
		others.push_back(other);
}

Address NodeCore::route(const Address &peer, size_t turn) const
{
	const auto found = routes_.find(peer);
	const size_t index = found == routes_.end() ? 0 : turn % (found->second.size() + 1);
	return index == 0 ? peer : found->second[index - 1];
}

Session *NodeCore::find(const Address &peer) const
{
	const auto found = sessions_.find(peer);
	return found == sessions_.end() ? nullptr : found->second.get();
}

Session *NodeCore::open(const Address &peer)
{
	if (Session *session = find(peer))
		return session;
	if (sessions_.size() >= options.max_sessions)
		return nullptr;
	return sessions_.emplace(peer, make_part<Session>(*this, peer, ++sessions_opened_))
		.first->second.get();
}

void NodeCore::forget(const Session &session)
{
	const Address peer = session.peer();
	sessions_.erase(peer);
	wake_writers();
}

// Incoming connections

void NodeCore::on_request(Request request)
{
	wire::Invitation invitation;
	try {
		invitation = wire::parse_invitation(request.private_data());
	} catch (const Error &) {
		request.reject(std::array{std::byte{wire::version}});
		return;
	}
	if (invitation.lane == wire::Invitation::Lane::data) {
		const auto found = std::ranges::find_if(sessions_, [&](const auto &entry) {
			return entry.second->id() == invitation.session;
		});
		if (found != sessions_.end() && found->second->expects_data_lane(invitation))
			found->second->adopt_data(std::move(request));
	} else if (unidentified_lanes_.size() < options.max_sessions) {
		auto lane = make_part<Lane>(loop, static_cast<Lane::Owner &>(*this), options,
					    std::move(request), invitation.lane);
		Lane *key = lane.get();
		unidentified_lanes_.emplace(key, std::move(lane));
	}
}

void NodeCore::lane_frame(Lane &lane, const wire::Frame &hello)
{
	if (hello.kind != wire::Frame::Kind::hello) {
		unidentified_lanes_.erase(&lane);
	} else if (const std::optional<Refusal> refusal = admit(lane, hello)) {
		lane.send({.kind = wire::Frame::Kind::refusal,
			   .node = incarnation,
			   .refusal = *refusal});
		lane.close();
	}
}

std::optional<Refusal> NodeCore::admit(Lane &lane, const wire::Frame &hello)
{
	if (hello.to != address || hello.from == address)
		return Refusal::wrong_address;
	Session *session = find(hello.from);
	if (hello.your_session != 0 && (!session || session->id() != hello.your_session))
		return Refusal::unknown_session;
	if (session && session->is_superseded_by(hello)) {
		session->handle_peer_lost_session(hello.node);
		if (hello.your_session != 0)
			return Refusal::unknown_session;
	} else if (session && !session->accepts_hello(hello)) {
		return Refusal::not_now;
	}
	session = open(hello.from);
	if (!session)
		return Refusal::too_many_sessions;
	session->adopt_control(std::move(unidentified_lanes_.extract(&lane).mapped()), hello);
	return std::nullopt;
}

// Ports

void NodeCore::bind(PortCore &port)
{
	if (!ports_.emplace(port.number_, &port).second)
		throw Error(Reason::address_in_use,
			    "port " + std::to_string(port.number_) + " is in use");
}

void NodeCore::unbind(PortCore &port)
{
	resume(port);
	ports_.erase(port.number_);
	std::erase(writers_, port.number_);
}

PortCore *NodeCore::find_port(uint16_t number) const
{
	const auto found = ports_.find(number);
	return found == ports_.end() ? nullptr : found->second;
}

Reason NodeCore::send(PortCore &port, const Address &peer, const wire::Record &record)
{
	require(peer != address, "a node cannot send to itself");
	require(peer.scope == 0, "a node's name cannot be link-local");
	if (record.bytes.size() > max_datagram)
		return Reason::too_large;
	// No datagram may slip into a new session before the program knows that the old one ended.
	Reason reason = Reason::would_block;
	if (unreported_endings_ == 0) {
		Session *session = open(peer);
		reason = session ? session->send(record) : Reason::no_resources;
	}
	if ((reason == Reason::would_block || reason == Reason::stalled) &&
	    !std::exchange(port.waits_to_write_, true))
		writers_.push_back(port.number_);
	return reason;
}

SessionHost::Delivery NodeCore::deliver(const Session &session, const wire::Record &record)
{
	PortCore *port = find_port(record.to);
	if (!port)
		return Delivery::no_port;
	// After a port has stalled, each session may still add one window to it. More than
	// max_sessions windows can pile up only if sessions end and new ones take their place.
	const size_t excess =
		port->unread_cost_ - std::min(port->unread_cost_, options.port_capacity);
	if (excess / (wire::window + wire::cost(max_datagram)) >= options.max_sessions)
		return Delivery::overrun;
	if (port->unread_.empty()) {
		readable_.push_back(record.to);
		handlers_due_.soon();
	}
	port->unread_.push_back({session.peer(),
				 record.from,
				 session.number(),
				 {record.bytes.begin(), record.bytes.end()}});
	port->unread_cost_ += wire::cost(record.bytes.size());
	if (port->unread_cost_ < options.port_capacity)
		return Delivery::queued;
	port->stalling_ = true;
	return Delivery::filled_port;
}

void NodeCore::resume(PortCore &port)
{
	if (std::exchange(port.stalling_, false))
		for (const auto &[peer, session] : sessions_)
			session->resume(port.number_);
}

// Calling the program's handlers

void NodeCore::report(SessionStatus status)
{
	unreported_endings_ += status.state == SessionState::finished;
	reports_.push_back(std::move(status));
	handlers_due_.soon();
}

void NodeCore::report_no_port(const Address &peer, uint16_t port)
{
	missing_ports_.emplace(peer, port);
	handlers_due_.soon();
}

void NodeCore::wake_writers()
{
	wake_writers_ = true;
	handlers_due_.soon();
}

void NodeCore::run_handlers()
{
	for (const auto &[peer, port] : std::exchange(missing_ports_, {}))
		call(handlers_.on_no_port, peer, port);
	while (!reports_.empty()) {
		const SessionStatus status = std::move(reports_.front());
		reports_.pop_front();
		unreported_endings_ -= status.state == SessionState::finished;
		call(handlers_.on_status, status);
	}
	for (const uint16_t number : std::exchange(readable_, {}))
		if (PortCore *port = find_port(number); port && !port->unread_.empty())
			port->notify_readable();
	if (!std::exchange(wake_writers_, false) || writers_.empty())
		return;
	// The first writer may take all the room, so the writers take turns at being first.
	std::ranges::rotate(writers_, writers_.begin() + 1);
	for (const uint16_t number : std::exchange(writers_, {}))
		if (PortCore *port = find_port(number);
		    port && std::exchange(port->waits_to_write_, false))
			port->notify_writable();
}

PortCore::PortCore(NodeCore &node, Port &self, uint16_t number, Port::Handlers handlers)
	: Part(node.reactor()), node_(&node), self_(self), number_(number),
	  handlers_(std::move(handlers))
{
	node.bind(*this);
}

void PortCore::release() noexcept
{
	if (node_)
		node_->unbind(*this);
}

Reason PortCore::send(const Address &peer, uint16_t port, Bytes bytes)
{
	return node_ ? node_->send(*this, peer, {number_, port, bytes}) : Reason::closed;
}

std::optional<Datagram> PortCore::receive()
{
	if (unread_.empty())
		return std::nullopt;
	Datagram datagram = std::move(unread_.front());
	unread_.pop_front();
	unread_cost_ -= wire::cost(datagram.bytes.size());
	if (node_ && unread_cost_ <= node_->options.port_capacity / 2)
		node_->resume(*this);
	return datagram;
}

} // namespace
} // namespace detail

using detail::Access;
using detail::NodeCore;
using detail::PortCore;

const char *describe(SessionState state)
{
	constexpr std::array names{"created", "init",	"connected", "error",
				   "failed",  "closed", "finished"};
	return names.at(static_cast<size_t>(state));
}

Node::Node(Loop &loop, const Address &address, Handlers handlers, NodeOptions options)
{
	Access::create<NodeCore>(*this, loop, address, std::move(handlers), std::move(options));
}

Address Node::address() const
{
	return Access::core<NodeCore>(*this).address;
}

void Node::add_address(const Address &peer, const Address &other)
{
	Access::core<NodeCore>(*this).add_address(peer, other);
}

size_t Node::unacknowledged(const Address &peer) const
{
	const detail::Session *session = Access::core<NodeCore>(*this).find(peer);
	return session ? session->unacknowledged() : 0;
}

void Node::close(const Address &peer)
{
	if (detail::Session *session = Access::core<NodeCore>(*this).find(peer))
		session->close();
}

Port::Port(Node &node, uint16_t number, Handlers handlers)
{
	Access::create<PortCore>(*this, Access::core<NodeCore>(node), *this, number,
				 std::move(handlers));
}

Reason Port::send(const Address &peer, uint16_t port, Bytes bytes)
{
	return Access::core<PortCore>(*this).send(peer, port, bytes);
}

std::optional<Datagram> Port::receive()
{
	return Access::core<PortCore>(*this).receive();
}

} // namespace c2link
