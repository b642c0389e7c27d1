// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "iwarp/acceptor.h"

#include <poll.h>

namespace c2::emu::iwarp {
namespace {

using namespace std::chrono_literals;

// Connections that have not yet sent their request. More wait in TCP's own backlog.
constexpr std::size_t max_greetings = 1024;
constexpr auto pause_time = 10ms;

// Of the kinds on offer, the cheapest.
ReadyMessage choose_ready_message(const MpaFrame &request)
{
	if (!request.peer_to_peer)
		return ReadyMessage::none;
	if (request.write_ready)
		return ReadyMessage::write;
	if (request.read_ready)
		return ReadyMessage::read;
	// With nothing on offer, the responder names a kind that it takes (RFC 6581, section 9.2).
	return request.send_ready ? ReadyMessage::send : ReadyMessage::write;
}

} // namespace

u8 Call::ord() const
{
	return u8(request_.enhanced ? smaller<u32>(request_.ird, max_read_depth) : max_read_depth);
}

u8 Call::ird() const
{
	return u8(request_.enhanced ? smaller<u32>(request_.ord, max_read_depth) : max_read_depth);
}

bool Call::abandoned() const
{
	pollfd hangup = {.fd = connection_.fd.get(), .events = POLLRDHUP};
	return poll(&hangup, 1, 0) > 0;
}

MpaFrame Call::reply(ByteView private_data) const
{
	return {.revision = request_.revision,
		.crc = crc_,
		.enhanced = request_.enhanced,
		.private_data = {private_data.begin(), private_data.end()}};
}

std::optional<Link> Call::accept(u32 ord, u32 ird, ByteView private_data) &&
{
	const ReadyMessage ready = choose_ready_message(request_);
	MpaFrame frame = reply(private_data);
	ord = smaller(ord, this->ord());
	ird = larger(ird, ready == ReadyMessage::read);
	// A depth that the caller does not negotiate is answered in kind (RFC 6581, section 9.1).
	constexpr u16 not_negotiated = EnhancedWords::not_negotiated;
	frame.ord = request_.ird == not_negotiated ? not_negotiated : u16(ord);
	frame.ird = request_.ord == not_negotiated ? not_negotiated : u16(ird);
	frame.peer_to_peer = request_.peer_to_peer;
	frame.send_ready = ready == ReadyMessage::send;
	frame.write_ready = ready == ReadyMessage::write;
	frame.read_ready = ready == ReadyMessage::read;
	if (abandoned() || !frame.send(connection_.fd, reply_key))
		return {};
	return Link{.connection = std::move(connection_),
		    .initiator = false,
		    .crc = crc_,
		    // Revision 0 came before that rule.
		    .responder_waits = request_.revision > 0,
		    .ready = ready,
		    .ord = ord,
		    .ird = ird};
}

void Call::reject(ByteView private_data) &&
{
	MpaFrame frame = reply(private_data);
	frame.reject = true;
	// Linux's siw loses the private data if the end of the stream comes with it.
	context_->lingerer.close(std::move(connection_), frame.encode(reply_key),
				 net::Lingerer::Mode::passive);
}

class Acceptor::Greeting {
public:
	Greeting(Acceptor &owner, net::Connection connection)
		: owner_(owner), connection_(std::move(connection)),
		  watch_(owner.context_.loop, [this](u32) { read(); }),
		  timer_(owner.context_.loop, [this] { finish({}); })
	{
		watch_.set(connection_.fd.get(), EPOLLIN);
		timer_.start(owner.context_.handshake_timeout);
	}

private:
	void read()
	{
		const MpaReceiver::Result result = receiver_.read(connection_.fd);
		if (result == MpaReceiver::Result::done)
			finish(receiver_.frame());
		else if (result != MpaReceiver::Result::waiting)
			finish({});
	}

	void finish(std::optional<MpaFrame> request)
	{
		watch_.stop();
		timer_.stop();
		owner_.greeted(*this, std::move(connection_), std::move(request));
	}

	Acceptor &owner_;
	net::Connection connection_;
	MpaReceiver receiver_{request_key};
	Watch watch_;
	Timer timer_;
};

Acceptor::Acceptor(Context &context, net::ListeningSocket socket, Options options,
		   std::function<void(Call)> on_call)
	: context_(context), socket_(std::move(socket)), options_(options),
	  on_call_(std::move(on_call)), watch_(context.loop, [this](u32) { accept(); }),
	  pause_(context.loop, [this] { watch_.set(socket_.fd.get(), EPOLLIN); })
{
	watch_.set(socket_.fd.get(), EPOLLIN);
}

Acceptor::~Acceptor() = default;

void Acceptor::accept()
{
	if (greetings_.size() < max_greetings) {
		auto connection = net::accept(context_.network, socket_);
		if (connection) {
			auto greeting = std::make_unique<Greeting>(*this, std::move(*connection));
			Greeting *key = greeting.get();
			greetings_.emplace(key, std::move(greeting));
			return;
		}
		if (connection.error() == std::errc::resource_unavailable_try_again)
			return;
	}
	// Out of room or descriptors. The socket stays readable, so look away for a moment.
	watch_.stop();
	pause_.start(pause_time);
}

void Acceptor::greeted(Greeting &greeting, net::Connection connection,
		       std::optional<MpaFrame> request)
{
	context_.loop.retire(std::move(greetings_.extract(&greeting).mapped()));
	// An unknown revision gets no reply (RFC 5044, section 7.1.1).
	if (!request || request->revision > options_.highest_revision)
		return;
	const bool markers = request->markers;
	Call call(context_, std::move(connection), std::move(*request), options_.crc);
	if (markers)
		std::move(call).reject();
	else
		on_call_(std::move(call));
}

} // namespace c2::emu::iwarp
