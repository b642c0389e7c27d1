// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The vocabulary of all three layers.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace c2link {

using Bytes = std::span<const std::byte>;
using Duration = std::chrono::microseconds;

inline Bytes as_bytes(std::string_view text)
{
	return std::as_bytes(std::span(text));
}

inline std::string_view as_text(Bytes bytes)
{
	return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
}

enum class Reason : uint8_t {
	ok,
	would_block,
	stalled,
	too_large,
	not_connected,
	closed,
	peer_closed,
	disconnected,
	refused,
	rejected,
	unreachable,
	timed_out,
	device_removed,
	device_error,
	protocol_error,
	version_mismatch,
	peer_restarted,
	session_lost,
	no_resources,
	address_in_use,
	unsupported,
	invalid_argument,
};

const char *describe(Reason reason);

// Thrown for bad arguments and by constructors. What happens later is reported to handlers.
class Error : public std::runtime_error {
public:
	Error(Reason reason, const std::string &what) : runtime_error(what), reason_(reason) {}
	Reason reason() const { return reason_; }

private:
	Reason reason_;
};

struct Address {
	Address() = default;
	// Looks the name up, which may block, and prefers IPv4. "0.0.0.0" and "::" are wildcards.
	Address(const std::string &host, uint16_t port_number);

	std::string to_string() const;
	auto operator<=>(const Address &) const = default;

	std::array<uint8_t, 16> ip{}; // IPv4 is mapped into IPv6.
	uint16_t port = 0;
	uint32_t scope = 0; // The interface of a link-local address.
};

namespace detail {

class Part;
struct Access;

struct Discard {
	void operator()(Part *part) const noexcept;
};

// Handlers are given a reference to their object, so it stays where it is.
class Handle {
public:
	Handle(const Handle &) = delete;
	Handle &operator=(const Handle &) = delete;

protected:
	Handle() = default;
	~Handle() = default;

private:
	friend Access;
	std::unique_ptr<Part, Discard> part_;
};

} // namespace detail
} // namespace c2link
