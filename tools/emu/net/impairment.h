/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Loses, reorders and duplicates packets, as a bad network would (faults.md).
#pragma once

#include <random>
#include <variant>

#include "base/bytes.h"
#include "base/event_loop.h"

namespace c2::emu::net {

// Which packets a fault strikes: the Nth from now, or else a share of them.
struct PacketChoice {
	double percent = 0;
	u64 nth = 0;
	u64 seed = 0;
};

class PacketPicker {
public:
	// Pickers with different salts choose different packets from one seed.
	explicit PacketPicker(u32 salt) : salt_(salt) {}

	void choose(const PacketChoice &choice)
	{
		threshold_ = choice.nth ? 0 : u64(choice.percent / 100 * 0x1p32);
		countdown_ = choice.nth;
		std::seed_seq seeds = {u32(choice.seed), u32(choice.seed >> 32), salt_};
		random_.seed(seeds);
	}

	bool active() const { return threshold_ || countdown_; }
	bool picks_next()
	{
		return countdown_ ? !--countdown_ : threshold_ && random_() < threshold_;
	}

private:
	u32 salt_;
	u64 threshold_ = 0;
	u64 countdown_ = 0;
	std::mt19937 random_{salt_};
};

struct PacketFaults {
	PacketPicker loss{0};
	PacketPicker reorder{1};
	PacketPicker duplicate{2};

	bool active() const { return loss.active() || reorder.active() || duplicate.active(); }
};

// The envelope is whatever must travel with a packet.
template <typename Envelope = std::monostate>
class Impairment : Pinned {
public:
	using Sink = std::function<void(const Envelope &, ByteView packet)>;

	Impairment(EventLoop &loop, PacketFaults &faults, Sink sink)
		: faults_(faults), sink_(std::move(sink)), hold_(loop, [this] { release(); })
	{
	}

	// Gives the packet to the sink: once, twice, later or never.
	void pass(const Envelope &envelope, ByteView packet)
	{
		// Each picker sees every packet, so that its choices do not depend on the others'.
		const bool lost = faults_.loss.picks_next();
		const bool late = faults_.reorder.picks_next();
		const bool doubled = faults_.duplicate.picks_next();
		if (lost)
			return;
		if (late && !hold_.running()) {
			held_envelope_ = envelope;
			held_.assign(packet.begin(), packet.end());
			hold_.start(longest_hold);
		} else {
			sink_(envelope, packet);
			if (hold_.running())
				release();
		}
		if (doubled)
			sink_(envelope, packet);
	}

private:
	static constexpr Duration longest_hold = std::chrono::milliseconds(1);

	void release()
	{
		hold_.stop();
		sink_(held_envelope_, held_);
	}

	PacketFaults &faults_;
	Sink sink_;
	// The packet that waits for another to overtake it, while the timer runs.
	Envelope held_envelope_{};
	std::vector<u8> held_;
	Timer hold_;
};

} // namespace c2::emu::net
