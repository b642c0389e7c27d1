// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Numbered datagrams, and their checking.
#pragma once

#include "testbed.h"

#include <c2link/session.h>

#include <cstring>

namespace c2link::test {

// A port that sends a numbered run to the same port of a peer, and expects such a run.
class Flow {
public:
	// Every `large_every`th datagram is long enough to be cut into segments.
	Flow(Node &node, uint16_t number, const Address &peer, uint64_t large_every = 97)
		: number_(number), peer_(peer), large_every_(large_every),
		  port_(node, number, {[this](Port &) { read(); }, [this](Port &) { write(); }})
	{
	}

	void send(uint64_t count)
	{
		wanted_ += count;
		write();
	}

	void read()
	{
		while (reading) {
			const std::optional<Datagram> got = port_.receive();
			if (!got)
				return;
			if (got->peer != peer_ || got->port != number_ ||
			    got->bytes != datagram(received))
				throw std::runtime_error("port " + std::to_string(number_) +
							 " got something else for datagram " +
							 std::to_string(received));
			received++;
		}
	}

	bool reading = true;
	uint64_t sent = 0;
	uint64_t received = 0;
	Reason last_refusal = Reason::ok;

private:
	std::vector<std::byte> datagram(uint64_t index) const
	{
		const uint64_t mixed = (index * 2654435761 + number_) >> 3;
		const bool large = index % large_every_ == large_every_ - 1;
		std::vector<std::byte> bytes =
			pattern(sizeof(index) + mixed % (large ? max_datagram - 7 : 120), mixed);
		std::memcpy(bytes.data(), &index, sizeof(index));
		return bytes;
	}

	void write()
	{
		for (; sent < wanted_; sent++) {
			last_refusal = port_.send(peer_, number_, datagram(sent));
			if (last_refusal != Reason::ok)
				return;
		}
	}

	uint16_t number_;
	Address peer_;
	uint64_t large_every_;
	uint64_t wanted_ = 0;
	Port port_;
};

} // namespace c2link::test
