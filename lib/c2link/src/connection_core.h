// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Connecting, accepting, retrying and ending: what Connection and Channel share.
#pragma once

#include "link.h"
#include "wire.h"

namespace c2link::detail {

// The implementation of a Request: a connection that awaits the program's accept or reject.
struct IncomingRequest final : Part {
	IncomingRequest(Owned<Link> caller, Layer wanted)
		: Part(caller->reactor()), link(std::move(caller)), layer(wanted)
	{
	}

	// Throws unless the request is unanswered and for that layer.
	static IncomingRequest &of(Request &request, Layer layer);
	void reject(Bytes private_data);
	void release() noexcept override { reject({}); }

	Owned<Link> link;
	Layer layer;
	wire::ChannelParameters parameters;
};

class ConnectionCore : public Part, protected LinkEvents {
public:
	void dial(const Address &peer);
	void accept(Owned<Link> link);
	State state() const { return state_; }
	// Ends the connection from the reactor's next turn.
	void abort();

protected:
	ConnectionCore(Reactor &reactor, Layer layer, ConnectOptions options);

	// Makes the link's queues, and returns the private data to send. May throw.
	virtual std::vector<std::byte> prepare(Link &link) = 0;
	// Returns the program's part of the peer's private data. May throw Error.
	virtual Bytes read_answer(Bytes private_data, bool accepted) = 0;
	virtual void report(const Status &status) = 0;

	void established(Bytes private_data) final;
	void ended(Reason reason, const std::string &detail, Bytes private_data) override;
	void release() noexcept override { link_.reset(); }

	void end(Reason reason, const std::string &detail = {}, Bytes private_data = {});
	void end_unless_done_in_time();
	// Null between attempts and after the end.
	Link *link() const { return link_.get(); }
	bool is_passive() const { return passive_; }
	bool is_aborting() const { return next_ == Step::abort; }
	const ConnectOptions &options() const { return options_; }

private:
	enum class Step : uint8_t { attempt, time_out, abort };

	void routed() final;
	void schedule(Step step, Duration delay);
	void take_step();

	Layer layer_;
	ConnectOptions options_;
	Address peer_;
	Owned<Link> link_;
	State state_ = State::connecting;
	bool passive_ = false;
	Step next_ = Step::attempt;
	Alarm alarm_{*this, [this] { take_step(); }};
};

} // namespace c2link::detail
