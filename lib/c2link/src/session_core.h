// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A session is the state that a node keeps for one peer. It never calls the program's handlers
// itself: it reports to the node, which calls them.
#pragma once

#include "lane.h"
#include "outbox.h"

#include <set>

namespace c2link::detail {

class Session;

class SessionHost {
public:
	enum class Delivery : uint8_t { queued, filled_port, no_port, overrun };

	virtual Delivery deliver(const Session &session, const wire::Record &record) = 0;
	virtual void report(SessionStatus status) = 0;
	virtual void report_no_port(const Address &peer, uint16_t port) = 0;
	virtual void wake_writers() = 0;
	// The peer's address to use at that turn; successive turns cycle through all of them.
	virtual Address route(const Address &peer, size_t turn) const = 0;
	// Discards the session.
	virtual void forget(const Session &session) = 0;

	Loop &loop;
	NodeOptions options;
	Address address;
	uint64_t incarnation;

protected:
	SessionHost(Loop &owner, NodeOptions node_options)
		: loop(owner), options(std::move(node_options)),
		  incarnation(Access::reactor(owner).random())
	{
	}
	~SessionHost() = default;
};

class Session final : public Part, private Lane::Owner {
public:
	Session(SessionHost &host, const Address &peer, uint64_t number);

	const Address &peer() const { return peer_; }
	uint64_t number() const { return number_; }
	uint64_t id() const { return id_; }
	size_t unacknowledged() const { return outbox_.datagrams(); }

	Reason send(const wire::Record &record);
	// The local port has room again.
	void resume(uint16_t port);
	void close();

	// Whether the peer has begun another session, and so has lost this one.
	bool is_superseded_by(const wire::Frame &hello) const;
	void handle_peer_lost_session(uint64_t peer_node);
	bool accepts_hello(const wire::Frame &hello) const;
	void adopt_control(Owned<Lane> lane, const wire::Frame &hello);
	bool expects_data_lane(const wire::Invitation &invitation) const;
	void adopt_data(Request request);

private:
	enum class Event : uint8_t { open, attach, detach, close, drain, fail, release };

	// Whether the peer has been told to stop sending to one of our ports.
	struct PortStall {
		bool stalled = false;
		size_t excess = 0; // The cost of the datagrams that arrived since the stall.
	};

	// What lasts only as long as one pair of connections.
	struct Attachment {
		Owned<Lane> control;
		Owned<Lane> data;
		bool dialled = false;
		bool handshake_done = false; // Hello and welcome have both passed.
		std::optional<Remote> mailbox;
		std::set<uint16_t> stalls_to_announce;
		std::set<uint16_t> missing_ports;
		bool heard_batch = false;
		uint64_t notices_sent = 0;
		uint64_t notices_seen = 0;
		wire::Ack ack_written;
		bool said_goodbye = false;
		bool heard_goodbye = false;
	};

	static SessionState next_state(SessionState state, Event event);
	void step(Event event, Reason reason = Reason::ok, const std::string &detail = {});
	void end(Event event, Reason reason = Reason::ok, const std::string &detail = {});
	void release() noexcept override;

	void dial();
	void detach(Reason reason, const std::string &detail);
	void finish_handshake(const wire::Frame &frame);
	void refused(const wire::Frame &refusal);
	void attach(Remote mailbox);
	Duration backoff();

	void lane_opened(Lane &lane) override;
	void lane_writable(Lane & /*lane*/) override { work_.soon(); }
	void lane_frame(Lane &lane, const wire::Frame &frame) override;
	void lane_broke(Lane &lane, Reason reason, const std::string &detail) override;
	void control_frame(const wire::Frame &frame);
	void take_notice(const wire::Frame &frame);
	void take_batch(const wire::Frame &batch);
	void repeat_no_port_notices(uint64_t first_unacknowledged);
	void take_datagram(const wire::Record &record);

	void work();
	void read_ack();
	bool send_notices();
	void say_goodbye();

	SessionHost &host_;
	Address peer_;
	uint64_t number_;
	SessionState state_ = SessionState::created;

	uint64_t id_;
	uint64_t attempt_ = 0;
	uint64_t peer_node_ = 0;
	uint64_t peer_id_ = 0; // Zero until the first handshake.
	uint64_t peer_attempt_ = 0;
	size_t route_ = 0;
	Duration backoff_;
	std::string last_error_;
	Attachment attachment_;

	Outbox outbox_{Lane::batch_size};
	std::set<uint16_t> stalled_; // The peer's ports.
	Duration ack_interval_;
	uint64_t received_ = 0;
	std::map<uint16_t, PortStall> port_stalls_;
	// For each port that did not exist, the last batch that had a datagram for it.
	std::map<uint16_t, uint64_t> last_dropped_;

	Alarm work_{*this, [this] { work(); }};
	// Acknowledgements come by RDMA Write, which raises no event, so the sender polls for them.
	Alarm ack_poll_{*this, [this] { work(); }};
	Alarm redial_{*this, [this] { dial(); }};
	Alarm give_up_{*this, [this] {
			       end(Event::fail, Reason::timed_out,
				   "gave up connecting: " + last_error_);
		       }};
};

} // namespace c2link::detail
