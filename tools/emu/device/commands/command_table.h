/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Finds the handler of a command, which is a request on queue 0, and sends its reply.
//
// Handlers come in groups. A group lists its requests as `Classic`, `Extended` and `Roce`, and has
// an overload of serve() for each, which returns a Result of the reply. For a request that is
// followed by data of varying length, serve() takes the rest of the message as a second argument.
#pragma once

#include "device/mailbox.h"
#include "verbs/result.h"

namespace c2::emu {

// An adapter has one RNIC, which always has this handle.
inline constexpr u32 rnic_handle = 0x52;

template <typename... Request>
struct Requests {};

// A request with context 0 gets no reply.
template <typename Reply>
void send_reply(Mailbox &mailbox, const Header &request, Status status, Reply reply = {})
{
	reply.header = {.id = request.id, .status = status, .context = request.context};
	if (request.context)
		mailbox.reply(bytes_of(reply));
}

class CommandTable : Pinned {
public:
	explicit CommandTable(Mailbox &mailbox) : mailbox_(mailbox) {}

	template <typename... Groups>
	void add_classic(Groups &...groups)
	{
		(add(groups, typename Groups::Classic{}), ...);
	}

	template <typename... Groups>
	void add_extended(Groups &...groups)
	{
		(add(groups, typename Groups::Extended{}), ...);
	}

	template <typename... Groups>
	void add_roce(Groups &...groups)
	{
		(add(groups, typename Groups::Roce{}), ...);
	}

	// Carries out a command and replies. Returns false if there is no handler for its id.
	bool execute(ByteView message) const
	{
		const Handler &handler = handlers_[from_bytes<Header>(message).id];
		if (!handler.run)
			return false;
		handler.run(handler.group, mailbox_, message);
		return true;
	}

private:
	struct Handler {
		void (*run)(void *group, Mailbox &mailbox, ByteView message);
		void *group;
	};

	template <typename Group, typename... Request>
	void add([[maybe_unused]] Group &group, Requests<Request...>)
	{
		((handlers_[Request::id] = {run<Group, Request>, &group}), ...);
	}

	template <typename Group, typename Request>
	static auto serve(Group &group, const Request &request, ByteView rest)
	{
		if constexpr (requires { group.serve(request); })
			return group.serve(request);
		else
			return group.serve(request, rest);
	}

	template <typename Group, typename Request>
	static void run(void *group, Mailbox &mailbox, ByteView message)
	{
		static_assert(sizeof(Request) <= max_message_size);
		const auto request = from_bytes<Request>(message);
		if (request.rnic != rnic_handle) {
			send_reply<PlainReply>(mailbox, request.header, Status::bad_rnic);
			return;
		}

		const ByteView rest = message.subspan(smaller(sizeof request, message.size()));
		const auto result = serve(*static_cast<Group *>(group), request, rest);
		const Status status = result ? Status::ok : result.error();
		if constexpr (std::is_void_v<typename decltype(result)::value_type>)
			send_reply<PlainReply>(mailbox, request.header, status);
		else
			send_reply(mailbox, request.header, status,
				   result.value_or(typename Request::Reply{}));
	}

	Mailbox &mailbox_;
	std::array<Handler, 256> handlers_{}; // by id
};

} // namespace c2::emu
