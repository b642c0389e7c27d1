// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Peers that send whatever they are told to.
#pragma once

#include "channel_core.h"
#include "testbed.h"

namespace c2link::test {

// Opens a channel, and then sends raw segments with no regard to credits.
class RogueChannel final : private detail::LinkEvents {
public:
	static constexpr uint32_t most_segments = 16;
	static constexpr size_t longest_segment = 2048;

	RogueChannel(Loop &loop, const Address &peer, std::vector<std::byte> private_data)
		: private_data_(std::move(private_data)),
		  link_(detail::Access::reactor(loop).dial(peer, 5s))
	{
		link_->report_to(*this);
	}

	void send(Bytes segment)
	{
		const detail::Work work = next_slot(segment.size());
		std::copy(segment.begin(), segment.end(), work.bytes.begin());
		link_->send(work);
	}

	bool connected = false;
	std::optional<Reason> end;
	std::vector<std::byte> reject_data;
	std::vector<wire::Header::Kind> kinds_received;

private:
	detail::Work next_slot(size_t size)
	{
		const uint32_t slot = slots_used_++;
		return {slot, std::span(memory_).subspan(slot * longest_segment, size), key_};
	}

	void routed() override
	{
		link_->create_queues(most_segments, most_segments);
		key_ = link_->register_local(memory_);
		while (slots_used_ < most_segments)
			link_->receive(std::array{next_slot(longest_segment)});
		link_->connect(private_data_);
	}

	void established(Bytes /*private_data*/) override { connected = true; }

	void received(uint32_t slot, uint32_t length) override
	{
		const Bytes segment = Bytes(memory_).subspan(slot * longest_segment, length);
		kinds_received.push_back(wire::parse_header(segment).kind);
	}

	void ended(Reason reason, const std::string & /*detail*/, Bytes private_data) override
	{
		end = reason;
		reject_data.assign(private_data.begin(), private_data.end());
		link_.reset();
	}

	std::vector<std::byte> private_data_;
	std::vector<std::byte> memory_{2 * most_segments * longest_segment};
	uint32_t slots_used_ = 0;
	uint32_t key_ = 0;
	detail::Owned<detail::Link> link_;
};

// Opens a session correctly, and leaves the rest to the test.
class RogueNode {
public:
	using Kind = wire::Frame::Kind;

	RogueNode(Loop &loop, const Address &name, const Address &peer, uint64_t session = 1)
		: control(loop, peer,
			  {.on_status =
				   [=, this](Channel &, const Status &status) {
					   if (status.state == State::connected)
						   send(control, {.kind = Kind::hello,
								  .from = name,
								  .to = peer,
								  .node = session,
								  .session = session,
								  .attempt = 1});
				   },
			   .on_message =
				   [=, this, &loop](Channel &, Bytes message) {
					   const wire::Frame frame = wire::parse_frame(message);
					   if (frame.kind == Kind::welcome)
						   open_data(loop, peer, frame.session);
				   }},
			  {.connection = {wire::encode(wire::Invitation())}})
	{
	}

	static bool send(Channel &lane, const wire::Frame &frame)
	{
		return lane.send(wire::encode(frame)) == Reason::ok;
	}

	detail::ChannelCore &data_core()
	{
		return detail::Access::core<detail::ChannelCore>(*data);
	}

	Channel control;
	std::optional<Channel> data;
	std::optional<detail::Remote> their_mailbox;

private:
	void open_data(Loop &loop, const Address &peer, uint64_t session)
	{
		Channel::Handlers handlers;
		handlers.on_message = [this](Channel &lane, Bytes message) {
			const wire::Frame frame = wire::parse_frame(message);
			if (frame.kind != Kind::mailbox)
				return;
			their_mailbox = {frame.address, frame.key};
			const detail::Remote ours = data_core().open_mailbox();
			send(lane,
			     {.kind = Kind::mailbox, .address = ours.address, .key = ours.key});
		};
		const wire::Invitation invitation{wire::Invitation::Lane::data, session, 1};
		data.emplace(loop, peer, handlers,
			     ChannelOptions{.connection = {wire::encode(invitation)}});
	}
};

} // namespace c2link::test
