// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/iwarp/acceptor.h"

#include <poll.h>

namespace c2::emu::iwarp {
namespace {

using namespace std::chrono_literals;

// The most connections that may still owe their MPA request. More wait in TCP's own backlog.
constexpr std::size_t max_handshakes = 1024;
constexpr auto pause_time = 10ms;

// Chooses the cheapest of the ready-to-receive messages that the initiator offers.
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

u8 ConnectionRequest::ord() const
{
	return u8(request_.enhanced ? smaller<u32>(request_.ird, limits::read_depth)
				    : limits::read_depth);
}

u8 ConnectionRequest::ird() const
{
	return u8(request_.enhanced ? smaller<u32>(request_.ord, limits::read_depth)
				    : limits::read_depth);
}

bool ConnectionRequest::abandoned() const
{
	pollfd hangup = {.fd = connection_.fd.get(), .events = POLLRDHUP};
	return poll(&hangup, 1, 0) > 0;
}

MpaFrame ConnectionRequest::reply(ByteView private_data) const
{
	return {.revision = request_.revision,
		.crc = crc_,
		.enhanced = request_.enhanced,
		.private_data = {private_data.begin(), private_data.end()}};
}

std::optional<MpaConnection> ConnectionRequest::accept(u32 ord, u32 ird, ByteView private_data) &&
{
	const ReadyMessage ready = choose_ready_message(request_);
	MpaFrame frame = reply(private_data);
	ord = smaller(ord, this->ord());
	ird = larger(ird, ready == ReadyMessage::read);
	// RFC 6581, section 9.1: the reply negotiates a depth only if the request does.
	constexpr u16 not_negotiated = EnhancedWords::not_negotiated;
	frame.ord = request_.ird == not_negotiated ? not_negotiated : u16(ord);
	frame.ird = request_.ord == not_negotiated ? not_negotiated : u16(ird);
	frame.peer_to_peer = request_.peer_to_peer;
	frame.send_ready = ready == ReadyMessage::send;
	frame.write_ready = ready == ReadyMessage::write;
	frame.read_ready = ready == ReadyMessage::read;
	if (abandoned() || !frame.send(connection_.fd, reply_key))
		return {};
	return MpaConnection{.tcp = std::move(connection_),
			     .initiator = false,
			     .crc = crc_,
			     // In revision 0, either side may send first.
			     .responder_waits = request_.revision > 0,
			     .ready = ready,
			     .ord = ord,
			     .ird = ird};
}

void ConnectionRequest::reject(ByteView private_data) &&
{
	MpaFrame frame = reply(private_data);
	frame.reject = true;
	// Linux's siw loses the private data if the end of the stream comes with it.
	context_->closer.close(std::move(connection_), frame.encode(reply_key),
			       net::GracefulCloser::Mode::passive);
}

class Acceptor::MpaHandshake {
public:
	MpaHandshake(Acceptor &owner, net::Connection connection)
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
		owner_.handshake_ended(*this, std::move(connection_), std::move(request));
	}

	Acceptor &owner_;
	net::Connection connection_;
	MpaReceiver receiver_{request_key};
	Watch watch_;
	Timer timer_;
};

Acceptor::Acceptor(Context &context, net::ListeningSocket socket, Options options,
		   std::function<void(ConnectionRequest)> on_request)
	: context_(context), socket_(std::move(socket)), options_(options),
	  on_request_(std::move(on_request)), watch_(context.loop, [this](u32) { accept(); }),
	  pause_(context.loop, [this] { watch_.set(socket_.fd.get(), EPOLLIN); })
{
	watch_.set(socket_.fd.get(), EPOLLIN);
}

Acceptor::~Acceptor() = default;

void Acceptor::accept()
{
	if (handshakes_.size() < max_handshakes) {
		auto connection = net::accept(context_.network, socket_);
		if (connection) {
			auto handshake =
				std::make_unique<MpaHandshake>(*this, std::move(*connection));
			MpaHandshake *key = handshake.get();
			handshakes_.emplace(key, std::move(handshake));
			return;
		}
		if (connection.error() == std::errc::resource_unavailable_try_again)
			return;
	}
	// There are too many handshakes or no descriptors. The socket stays readable, so the watch
	// pauses, or the loop would spin.
	watch_.stop();
	pause_.start(pause_time);
}

void Acceptor::handshake_ended(MpaHandshake &handshake, net::Connection connection,
			       std::optional<MpaFrame> request)
{
	context_.loop.retire(std::move(handshakes_.extract(&handshake).mapped()));
	// An unknown revision gets no reply (RFC 5044, section 7.1.1).
	if (!request || request->revision > options_.highest_revision)
		return;
	const bool markers = request->markers;
	ConnectionRequest pending(context_, std::move(connection), std::move(*request),
				  options_.crc);
	if (markers)
		std::move(pending).reject();
	else
		on_request_(std::move(pending));
}

} // namespace c2::emu::iwarp
