// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "iwarp/caller.h"

#include <sys/socket.h>

namespace c2::emu::iwarp {

Status status_of(std::error_code error)
{
	switch (error.value()) {
	case 0:
		return Status::ok;
	case ECONNREFUSED:
		return Status::connection_refused;
	case ECONNRESET:
		return Status::connection_reset;
	case ETIMEDOUT:
		return Status::timed_out;
	case ENETUNREACH:
	case ENETDOWN:
		return Status::network_unreachable;
	case EHOSTUNREACH:
		return Status::host_unreachable;
	case EADDRINUSE:
		return Status::address_in_use;
	case EADDRNOTAVAIL:
		return Status::address_not_available;
	case EINVAL:
	case EAFNOSUPPORT:
		return Status::bad_address;
	default:
		return Status::out_of_resources;
	}
}

Caller::Caller(Context &context, Options options, std::function<void(Outcome)> done)
	: context_(context), options_(std::move(options)), done_(std::move(done)),
	  port_is_ours_(!options_.local.port),
	  watch_(context.loop, [this](u32) { receiver_ ? receive_reply() : send_request(); }),
	  timer_(context.loop, [this] { time_up(); })
{
	timer_.start(context.handshake_timeout);
	dial();
}

void Caller::dial()
{
	watch_.stop();
	receiver_.reset();
	connection_ = {};
	if (port_is_ours_)
		options_.local.port = 0;

	auto dialled = net::dial(context_.network, options_.local, options_.remote,
				 options_.traffic_class);
	if (!dialled) {
		failure_ = status_of(dialled.error());
		timer_.start({});
		return;
	}
	connection_ = std::move(*dialled);
	options_.local = connection_.local;
	watch_.set(connection_.fd.get(), EPOLLOUT);
}

void Caller::time_up()
{
	const Duration left = context_.last_answer + context_.handshake_timeout - Clock::now();
	if (receiver_ && context_.last_answerer.address == options_.remote.address &&
	    context_.last_answerer.port == options_.remote.port && left > Duration::zero() &&
	    ++extensions_ < max_extensions)
		timer_.start(context_.handshake_timeout);
	else
		finish({std::unexpected(failure_)});
}

void Caller::send_request()
{
	int error = 0;
	socklen_t length = sizeof error;
	getsockopt(connection_.fd.get(), SOL_SOCKET, SO_ERROR, &error, &length);

	// Peer-to-peer mode lets the other side send first, which programs written for InfiniBand
	// do.
	const MpaFrame request = {.revision = options_.revision,
				  .crc = options_.crc || options_.revision == 0,
				  .enhanced = options_.revision == enhanced_revision,
				  .ird = options_.ird,
				  .ord = options_.ord,
				  .peer_to_peer = true,
				  .write_ready = true,
				  .read_ready = true,
				  .private_data = options_.private_data};
	if (!error && !request.send(connection_.fd, request_key))
		error = ECONNRESET;
	if (error)
		return finish({std::unexpected(status_of({error, std::generic_category()}))});
	receiver_.emplace(reply_key);
	watch_.set(connection_.fd.get(), EPOLLIN);
}

void Caller::receive_reply()
{
	switch (receiver_->read(connection_.fd)) {
	case MpaReceiver::Result::waiting:
		return;
	case MpaReceiver::Result::malformed:
		return finish({std::unexpected(Status::protocol_error)});
	case MpaReceiver::Result::closed: {
		if (options_.revision == options_.last_revision)
			return finish({std::unexpected(Status::connection_reset)});
		// A reset frees the pair of ports at once, for the next attempt.
		watch_.stop();
		net::reset(std::move(connection_));
		--options_.revision;
		return dial();
	}
	case MpaReceiver::Result::done:
		watch_.stop();
		context_.last_answerer = options_.remote;
		context_.last_answer = Clock::now();
		MpaFrame reply = receiver_->frame();
		return finish({agree(reply), std::move(reply.private_data)});
	}
}

std::expected<Link, Status> Caller::agree(const MpaFrame &reply)
{
	if (reply.reject)
		return std::unexpected(Status::connection_reset);
	if (reply.markers || reply.revision > options_.revision)
		return std::unexpected(Status::protocol_error);

	// RFC 6581, sections 9.1 and 9.2. An IRD that is not negotiated is above any ORD of ours.
	const bool crc = reply.crc || options_.crc || options_.revision == 0;
	const u16 peer_ord = reply.ord == EnhancedWords::not_negotiated ? 0 : reply.ord;
	if (peer_ord > max_read_depth)
		return terminate(Cause::insufficient_ird, crc);
	ReadyMessage ready = ReadyMessage::none;
	if (reply.peer_to_peer) {
		if (!reply.write_ready && !reply.read_ready)
			return terminate(Cause::no_matching_ready_message, crc);
		ready = reply.write_ready ? ReadyMessage::write : ReadyMessage::read;
	}
	return Link{.connection = std::move(connection_),
		    .initiator = true,
		    .crc = crc,
		    .ready = ready,
		    .ord = reply.enhanced ? smaller(options_.ord, reply.ird) : options_.ord,
		    .ird = larger(options_.ird, peer_ord)};
}

std::unexpected<Status> Caller::terminate(Cause cause, bool crc)
{
	++context_.counters[Counter::terminates_sent];
	context_.lingerer.close(std::move(connection_), encode_terminate(cause, crc),
				net::Lingerer::Mode::brief);
	return std::unexpected(Status::protocol_error);
}

void Caller::finish(Outcome outcome)
{
	watch_.stop();
	timer_.stop();
	connection_ = {};
	done_(std::move(outcome));
}

} // namespace c2::emu::iwarp
