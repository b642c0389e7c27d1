// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "adapter/switchboard.h"

#include <algorithm>

#include "iwarp/caller.h"

namespace c2::emu {
namespace {

constexpr std::size_t max_waiting = 4096;

} // namespace

Switchboard::Switchboard(Services &services)
	: services_(services), orphan_timer_(services.loop(), [this] { reject_expired_orphans(); })
{
}

Answer<request::ListenCreate::Reply> Switchboard::listen(const Options &options)
{
	if (listeners_.size() == limits::listeners)
		return std::unexpected(Status::out_of_resources);
	auto socket = net::listen(services_.wire.network, options.socket);
	if (!socket)
		return std::unexpected(iwarp::status_of(socket.error()));

	const u32 handle = advance_to_unused(last_handle_, listeners_);
	const u16 port = socket->local.port;
	const iwarp::Acceptor::Options protocol = {options.wide ? iwarp::enhanced_revision : u8{0},
						   services_.options.crc};
	listeners_[handle] = {options, std::make_unique<iwarp::Acceptor>(
					       services_.wire, std::move(*socket), protocol,
					       [this, handle](iwarp::Call call) {
						       called(handle, std::move(call));
					       })};
	return request::ListenCreate::Reply{.listener = handle, .port = port};
}

Answer<> Switchboard::stop_listening(u32 handle)
{
	auto entry = listeners_.extract(handle);
	if (!entry)
		return std::unexpected(Status::bad_endpoint);
	for (iwarp::Call &call : entry.mapped().waiting)
		std::move(call).reject();
	// Both forms of the event have the request's handle in the same place.
	for (const auto &event : services_.mailbox.withdraw_events(ObjectType::listener, handle))
		if (auto call = take(from_bytes<ConnectionRequestEvent>(event).request))
			std::move(*call).reject();

	const Clock::time_point deadline = Clock::now() + services_.wire.orphan_timeout;
	for (const auto &[request, reported] : requests_)
		if (reported.listener == handle)
			orphans_.push_back({request, deadline});
	reject_expired_orphans();
	return {};
}

void Switchboard::reject_oldest_orphan()
{
	if (auto call = take(orphans_.front().request))
		std::move(*call).reject();
	orphans_.pop_front();
}

void Switchboard::reject_expired_orphans()
{
	const Clock::time_point now = Clock::now();
	while (!orphans_.empty() && orphans_.front().deadline <= now)
		reject_oldest_orphan();
	if (!orphans_.empty())
		orphan_timer_.start(orphans_.front().deadline - now);
}

Answer<iwarp::Call> Switchboard::take(u32 request)
{
	auto entry = requests_.extract(request);
	if (!entry)
		return std::unexpected(Status::bad_endpoint);
	const auto listener = listeners_.find(entry.mapped().listener);
	if (listener != listeners_.end()) {
		--listener->second.reported;
		report_waiting(listener->first);
	}
	return std::move(entry.mapped().call);
}

void Switchboard::called(u32 handle, iwarp::Call call)
{
	Listener &listener = listeners_.at(handle);
	if (listener.waiting.size() == max_waiting)
		std::erase_if(listener.waiting,
			      [](const iwarp::Call &old) { return old.abandoned(); });
	while (requests_.size() >= limits::calls && !orphans_.empty())
		reject_oldest_orphan();
	const u32 max_data = listener.options.wide ? max_private_data : classic_max_private_data;
	if (call.private_data().size() > max_data || listener.waiting.size() == max_waiting ||
	    requests_.size() >= limits::calls)
		return std::move(call).reject();
	listener.waiting.push_back(std::move(call));
	report_waiting(handle);
}

void Switchboard::report_waiting(u32 handle)
{
	Listener &listener = listeners_.at(handle);
	for (; !listener.waiting.empty() && listener.reported < larger(listener.options.backlog, 1);
	     listener.waiting.pop_front()) {
		iwarp::Call &call = listener.waiting.front();
		if (call.abandoned())
			continue;
		const u32 request = advance_to_unused(last_handle_, requests_);
		report(handle, listener, request, call);
		requests_.emplace(request, Reported{handle, std::move(call)});
		++listener.reported;
	}
}

void Switchboard::report(u32 handle, const Listener &listener, u32 request, const iwarp::Call &call)
{
	const bool wide = listener.options.wide;
	const Event event = services_.event(wide ? EventId::wide_connection_request
						 : EventId::connection_request,
					    ObjectType::listener, handle, listener.options.context);
	const ByteView data = call.private_data();
	if (wide) {
		WideConnectionEvent message = {
			event,	    request,	call.local(), call.remote(),
			call.ord(), call.ird(), {},	      {u8(data.size())}};
		std::ranges::copy(data, message.private_data.bytes.begin());
		services_.mailbox.post_event(bytes_of(message));
	} else {
		ConnectionRequestEvent message = {event,
						  request,
						  {call.local().address.ipv4(),
						   call.remote().address.ipv4(), call.local().port,
						   call.remote().port},
						  u32(data.size())};
		std::ranges::copy(data, message.private_data.begin());
		services_.mailbox.post_event(bytes_of(message));
	}
}

} // namespace c2::emu
