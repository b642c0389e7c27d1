// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "address.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <cstring>

namespace c2link {
namespace {

constexpr std::array<uint8_t, 12> ipv4_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

} // namespace

Address::Address(const std::string &host, uint16_t port_number)
{
	addrinfo hints{};
	hints.ai_socktype = SOCK_STREAM;
	addrinfo *found = nullptr;
	if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found))
		throw Error(Reason::unreachable,
			    "cannot resolve '" + host + "': " + gai_strerror(error));
	const addrinfo *chosen = found;
	while (chosen->ai_family != AF_INET && chosen->ai_next)
		chosen = chosen->ai_next;
	*this = detail::from_system(chosen->ai_family == AF_INET ? chosen->ai_addr
								 : found->ai_addr);
	port = port_number;
	freeaddrinfo(found);
}

std::string Address::to_string() const
{
	std::array<char, INET6_ADDRSTRLEN> text{};
	const std::string suffix = ":" + std::to_string(port);
	if (detail::is_ipv4(*this))
		return inet_ntop(AF_INET, &ip[ipv4_prefix.size()], text.data(), text.size()) +
		       suffix;
	inet_ntop(AF_INET6, ip.data(), text.data(), text.size());
	return "[" + std::string(text.data()) + "]" + suffix;
}

namespace detail {

bool is_ipv4(const Address &address)
{
	return std::memcmp(address.ip.data(), ipv4_prefix.data(), ipv4_prefix.size()) == 0;
}

bool is_wildcard(const Address &address)
{
	const size_t start = is_ipv4(address) ? ipv4_prefix.size() : 0;
	return std::memcmp(&address.ip[start], &in6addr_any, address.ip.size() - start) == 0;
}

Address from_system(const sockaddr *address)
{
	Address result;
	if (address->sa_family == AF_INET) {
		const auto *in = reinterpret_cast<const sockaddr_in *>(address);
		std::memcpy(result.ip.data(), ipv4_prefix.data(), ipv4_prefix.size());
		std::memcpy(&result.ip[ipv4_prefix.size()], &in->sin_addr, sizeof(in->sin_addr));
		result.port = ntohs(in->sin_port);
	} else if (address->sa_family == AF_INET6) {
		const auto *in = reinterpret_cast<const sockaddr_in6 *>(address);
		std::memcpy(result.ip.data(), &in->sin6_addr, result.ip.size());
		result.port = ntohs(in->sin6_port);
		result.scope = in->sin6_scope_id;
	}
	return result;
}

SystemAddress::SystemAddress(const Address &address)
{
	if (is_ipv4(address)) {
		auto *in = reinterpret_cast<sockaddr_in *>(&storage_);
		in->sin_family = AF_INET;
		in->sin_port = htons(address.port);
		std::memcpy(&in->sin_addr, &address.ip[ipv4_prefix.size()], sizeof(in->sin_addr));
	} else {
		auto *in = reinterpret_cast<sockaddr_in6 *>(&storage_);
		in->sin6_family = AF_INET6;
		in->sin6_port = htons(address.port);
		in->sin6_scope_id = address.scope;
		std::memcpy(&in->sin6_addr, address.ip.data(), address.ip.size());
	}
}

} // namespace detail
} // namespace c2link
