// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "connection_core.h"

namespace c2link {
namespace detail {
namespace {

constexpr Duration relisten_interval = std::chrono::milliseconds(200);

bool is_worth_retrying(Reason reason)
{
	return reason == Reason::refused || reason == Reason::unreachable ||
	       reason == Reason::timed_out || reason == Reason::disconnected ||
	       reason == Reason::device_removed || reason == Reason::device_error;
}

class BareConnection final : public ConnectionCore {
public:
	BareConnection(Reactor &reactor, Connection &self, Connection::Handlers handlers,
		       ConnectOptions options)
		: ConnectionCore(reactor, Layer::connection, std::move(options)), self_(self),
		  handlers_(std::move(handlers))
	{
	}

private:
	std::vector<std::byte> prepare(Link &link) override
	{
		if (handlers_.on_prepare)
			handlers_.on_prepare(link.id());
		else
			link.create_queues(1, 1);
		return options().private_data;
	}

	Bytes read_answer(Bytes private_data, bool /*accepted*/) override { return private_data; }
	void report(const Status &status) override { call(handlers_.on_status, self_, status); }

	Connection &self_;
	Connection::Handlers handlers_;
};

class ListenerCore final : public Part {
public:
	ListenerCore(Reactor &reactor, const Address &address, Layer layer,
		     std::function<void(Request)> on_request, int backlog)
		: Part(reactor), address_(address), layer_(layer), backlog_(backlog),
		  on_request_(std::move(on_request))
	{
		require(backlog > 0, "a listener's backlog must be at least 1");
		listen();
	}

	const Address &address() const { return address_; }
	bool listening() const { return socket_ != nullptr; }

private:
	void release() noexcept override { socket_.reset(); }

	void listen()
	{
		const auto on_request = [this](Owned<Link> link, Bytes data) {
			offer(std::move(link), data);
		};
		const auto on_lost = [this] {
			socket_.reset();
			retry_.start(relisten_interval);
		};
		socket_ = reactor().listen(address_, backlog_, {on_request, on_lost});
	}

	void listen_again()
	{
		try {
			listen();
		} catch (const Error &) {
			retry_.start(relisten_interval);
		}
	}

	void offer(Owned<Link> link, Bytes data)
	{
		const Address peer = link->peer();
		const Limits limits = wire::limits_of(layer_, link->limits());
		auto caller = make_part<IncomingRequest>(std::move(link), layer_);
		if (layer_ == Layer::channel) {
			try {
				const wire::ParsedPrivateData parsed =
					wire::parse_private_data(data);
				caller->parameters = parsed.parameters;
				data = parsed.private_data;
			} catch (const Error &) {
				// The rejection bears our version, from which the caller can tell
				// why.
				return;
			}
		}
		call(on_request_, Access::make_request(std::move(caller), peer, data, limits));
	}

	Address address_;
	Layer layer_;
	int backlog_;
	std::function<void(Request)> on_request_;
	Owned<Part> socket_;
	Alarm retry_{*this, [this] { listen_again(); }};
};

} // namespace

Request Access::make_request(Owned<Part> part, const Address &peer, Bytes data, Limits limits)
{
	Request request;
	request.part_ = std::move(part);
	request.peer_ = peer;
	request.private_data_.assign(data.begin(), data.end());
	request.limits_ = limits;
	return request;
}

IncomingRequest &IncomingRequest::of(Request &request, Layer layer)
{
	auto *caller = static_cast<IncomingRequest *>(Access::part(request).get());
	require(caller != nullptr, "the request has been answered already");
	require(caller->layer == layer, "the request comes from a listener for another layer");
	return *caller;
}

void IncomingRequest::reject(Bytes private_data)
{
	if (!link)
		return;
	if (layer == Layer::channel && link->limits().reject >= wire::parameters_size)
		link->reject(wire::encode(wire::ChannelParameters(), private_data));
	else
		link->reject(private_data);
	link.reset();
}

ConnectionCore::ConnectionCore(Reactor &reactor, Layer layer, ConnectOptions options)
	: Part(reactor), layer_(layer), options_(std::move(options))
{
	require(options_.timeout > Duration(), "timeout must be positive");
	require(options_.backoff > Duration() && options_.backoff <= options_.max_backoff,
		"backoff must be positive, and at most max_backoff");
}

void ConnectionCore::dial(const Address &peer)
{
	peer_ = peer;
	schedule(Step::attempt, {});
}

void ConnectionCore::accept(Owned<Link> link)
{
	passive_ = true;
	peer_ = link->peer();
	link_ = std::move(link);
	link_->report_to(*this);
	schedule(Step::attempt, {});
}

void ConnectionCore::abort()
{
	if (state_ != State::closed)
		schedule(Step::abort, {});
}

void ConnectionCore::end_unless_done_in_time()
{
	schedule(Step::time_out, options_.timeout);
}

void ConnectionCore::schedule(Step step, Duration delay)
{
	next_ = step;
	alarm_.start(delay);
}

void ConnectionCore::take_step()
{
	if (next_ != Step::attempt) {
		ended(next_ == Step::abort ? Reason::closed : Reason::timed_out, {}, {});
		return;
	}
	end_unless_done_in_time();
	if (passive_) {
		routed();
		return;
	}
	try {
		link_ = reactor().dial(peer_, options_.timeout);
		link_->report_to(*this);
	} catch (const Error &error) {
		end(error.reason(), error.what());
	}
}

void ConnectionCore::routed()
{
	try {
		const Limits limits = wire::limits_of(layer_, link_->limits());
		const size_t limit = passive_ ? limits.accept : limits.connect;
		if (options_.private_data.size() > limit)
			throw Error(
				Reason::too_large,
				std::to_string(options_.private_data.size()) +
					" bytes of private data exceed this device's limit of " +
					std::to_string(limit));
		const std::vector<std::byte> data = prepare(*link_);
		if (discarded() || is_aborting())
			return;
		if (passive_)
			link_->accept(data);
		else
			link_->connect(data);
	} catch (const Error &error) {
		end(error.reason(), error.what());
	} catch (const std::exception &error) {
		end(Reason::no_resources, error.what());
	}
}

void ConnectionCore::established(Bytes private_data)
{
	if (state_ == State::connected || is_aborting())
		return;
	try {
		private_data = passive_ ? Bytes() : read_answer(private_data, true);
	} catch (const Error &error) {
		end(error.reason(), error.what());
		return;
	}
	alarm_.cancel();
	state_ = State::connected;
	report({state_,
		Reason::ok,
		peer_.to_string() + ": connected",
		{private_data.begin(), private_data.end()}});
}

void ConnectionCore::ended(Reason reason, const std::string &detail, Bytes private_data)
{
	try {
		private_data =
			reason == Reason::rejected ? read_answer(private_data, false) : Bytes();
	} catch (const Error &error) {
		end(error.reason(), error.what());
		return;
	}
	end(reason, detail, private_data);
}

void ConnectionCore::end(Reason reason, const std::string &detail, Bytes private_data)
{
	if (state_ == State::closed)
		return;
	link_.reset();
	if (!passive_ && state_ != State::connected && !is_aborting() && options_.retries > 0 &&
	    is_worth_retrying(reason)) {
		state_ = State::retrying;
		options_.retries--;
		schedule(Step::attempt, options_.backoff);
		options_.backoff +=
			std::min(options_.backoff, options_.max_backoff - options_.backoff);
	} else {
		state_ = State::closed;
		alarm_.cancel();
	}
	report({state_,
		reason,
		peer_.to_string() + ": " + (detail.empty() ? describe(reason) : detail),
		{private_data.begin(), private_data.end()}});
}

} // namespace detail

using detail::Access;
using detail::BareConnection;
using detail::IncomingRequest;
using detail::ListenerCore;

Reason Request::reject(Bytes private_data)
{
	detail::require(part_ != nullptr, "the request has been answered already");
	const bool fits = private_data.size() <= limits_.reject;
	static_cast<IncomingRequest &>(*part_).reject(fits ? private_data : Bytes());
	part_.reset();
	return fits ? Reason::ok : Reason::too_large;
}

Listener::Listener(Loop &loop, const Address &address, Layer layer,
		   std::function<void(Request)> on_request, int backlog)
{
	Access::create<ListenerCore>(*this, Access::reactor(loop), address, layer,
				     std::move(on_request), backlog);
}

Address Listener::address() const
{
	return Access::core<ListenerCore>(*this).address();
}

bool Listener::listening() const
{
	return Access::core<ListenerCore>(*this).listening();
}

Connection::Connection(Loop &loop, const Address &peer, Handlers handlers, ConnectOptions options)
{
	Access::create<BareConnection>(*this, Access::reactor(loop), *this, std::move(handlers),
				       std::move(options))
		.dial(peer);
}

Connection::Connection(Request request, Handlers handlers, ConnectOptions options)
{
	IncomingRequest &caller = IncomingRequest::of(request, Layer::connection);
	Access::create<BareConnection>(*this, caller.reactor(), *this, std::move(handlers),
				       std::move(options))
		.accept(std::move(caller.link));
}

State Connection::state() const
{
	return Access::core<BareConnection>(*this).state();
}

void Connection::close()
{
	Access::core<BareConnection>(*this).abort();
}

} // namespace c2link
