// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The second layer: ordered messages, with flow control.
#pragma once

#include <c2link/connection.h>

#include <optional>
#include <vector>

namespace c2link {
namespace detail {
class Pool;
class SendQueue;
struct ChannelPool;
} // namespace detail

// The two ends need not agree on any of these.
struct ChannelOptions {
	uint32_t send_depth = 32;
	uint32_t receive_depth = 32;
	// Of each registered buffer. A longer message takes another way (c2link.md).
	uint32_t buffer_size = 4096;
	// The longest message, in either direction. Raised to buffer_size if less.
	uint32_t max_message = 1U << 20;
	ConnectOptions connection{};
};

// A buffer to be filled in place. Unless it is sent, it returns to its pool.
class Buffer {
public:
	Buffer(Buffer &&other) noexcept = default;
	Buffer &operator=(Buffer &&other) noexcept;
	~Buffer();

	// Empty once the buffer has been sent.
	std::span<std::byte> bytes() const;

private:
	friend detail::SendQueue;
	Buffer(std::shared_ptr<detail::ChannelPool> pool, uint32_t slot);

	std::shared_ptr<detail::ChannelPool> pool_;
	uint32_t slot_;
	// More bytes than the slot holds lie in a staging buffer, or else on the heap.
	std::shared_ptr<detail::Pool> staging_;
	uint32_t staging_slot_ = 0;
	mutable std::vector<std::byte> heap_;
};

class Channel : public detail::Handle {
public:
	struct Handlers {
		std::function<void(Channel &, const Status &)> on_status{};
		// The bytes last until the handler returns.
		std::function<void(Channel &, Bytes)> on_message{};
		// Once for each send that returned ok, in order, and before the status `closed`.
		// Here ok means that the device has sent it, not that the peer has read it.
		std::function<void(Channel &, uint64_t tag, Reason)> on_sent{};
		// writable() has become true again. A dropped Buffer causes this only if send(),
		// acquire() or writable() has found none free meanwhile.
		std::function<void(Channel &)> on_writable{};
	};

	Channel(Loop &loop, const Address &peer, Handlers handlers,
		const ChannelOptions &options = {});
	Channel(Request request, Handlers handlers, const ChannelOptions &options = {});

	State state() const;
	// The lesser of the two ends' limits, once connected.
	size_t max_message() const;
	bool writable() const;

	// Copies the message. Returns ok, would_block, too_large, not_connected or closed.
	[[nodiscard]] Reason send(Bytes message, uint64_t tag = 0);
	// Nothing unless writable().
	std::optional<Buffer> acquire();
	// The same, with room for `size` bytes: up to 1 MiB, or this end's max_message if that is
	// more. Sending them returns too_large if the peer takes less.
	std::optional<Buffer> acquire(size_t size);
	// Sends the first `size` bytes. Takes the buffer if it returns ok, and never would_block.
	[[nodiscard]] Reason send(Buffer &buffer, size_t size, uint64_t tag = 0);

	// Holds back messages, and so in time the sender.
	void pause();
	void resume();

	// Delivers what both ends have sent so far, within the timeout, and then disconnects.
	void close();
};

} // namespace c2link
