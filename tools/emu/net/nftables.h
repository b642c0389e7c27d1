/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// The nftables table "c2" of the netdev family, in the adapter's network namespace.
#pragma once

#include <expected>
#include <memory>
#include <string>
#include <vector>

#include <c2/types.h>

struct mnl_socket;

namespace c2::emu::net {

class Nftables {
public:
	struct Element {
		const char *set;
		std::vector<u8> key;
	};

	Nftables();

	// For set-up: it does not work in the sandbox. The error is nft's own message.
	static std::expected<void, std::string> load(const std::string &rules);
	// Adds or deletes an element of a set. Returns whether it could.
	bool change(const Element &element, bool present);

private:
	std::unique_ptr<mnl_socket, int (*)(mnl_socket *)> socket_;
	u32 sequence_ = 0;
};

} // namespace c2::emu::net
