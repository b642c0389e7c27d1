// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "transport/roce/impairment.h"

namespace c2::emu::roce {
namespace {

constexpr Duration longest_hold = std::chrono::milliseconds(1);

} // namespace

Impairment::Impairment(const Context &context, Sink sink)
	: rates_(context.impairment), sink_(std::move(sink)), random_(context.seed),
	  hold_(context.loop, [this] { release(); })
{
}

void Impairment::pass(const Envelope &envelope, ByteView packet)
{
	if (strikes(rates_.lose))
		return;
	if (!hold_.running() && strikes(rates_.reorder)) {
		held_envelope_ = envelope;
		held_.assign(packet.begin(), packet.end());
		hold_.start(longest_hold);
		return;
	}
	sink_(envelope, packet);
	if (hold_.running())
		release();
	if (strikes(rates_.duplicate))
		sink_(envelope, packet);
}

bool Impairment::strikes(u8 percent)
{
	return percent && random_() % 100 < percent;
}

void Impairment::release()
{
	hold_.stop();
	sink_(held_envelope_, held_);
}

} // namespace c2::emu::roce
