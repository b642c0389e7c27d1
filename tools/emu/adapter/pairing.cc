// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "adapter/pairing.h"

namespace c2::emu {

using namespace std::chrono_literals;

std::optional<Duration> Pairing::retry_time(Duration at_least) const
{
	if (timeout == 0)
		return {};
	return larger<Duration>(4096ns * (std::int64_t{1} << (timeout & 31)) * (retry_count + 1),
				at_least);
}

std::optional<Duration> Pairing::rnr_time(u8 peer_rnr_retry) const
{
	constexpr u8 endless = 7;
	if (peer_rnr_retry >= endless)
		return {};
	// 10, 20, 30, 40, 60, 80, 120 µs and so on; code 0 is the longest.
	const unsigned code = rnr_timer & 31 ? rnr_timer & 31 : 32;
	const auto step = code == 1 ? 10us : (code % 2 ? 15us : 10us) * (1 << code / 2);
	return step * peer_rnr_retry;
}

PairDialler::PairDialler(Services &services, const Pairing &pairing, u32 own_qp, u16 ord,
			 std::function<void(std::optional<iwarp::Link>)> done)
	: services_(services), options_{.local = {pairing.path.source, 0},
					.remote = {pairing.path.destination, adapter_port},
					.traffic_class = pairing.path.traffic_class,
					.revision = pairing_revision,
					.last_revision = pairing_revision,
					.crc = services.options.crc,
					.ord = ord},
	  done_(std::move(done)), retry_(services.loop(), [this] { dial(); }),
	  deadline_(services.loop(), [this] { finish({}); })
{
	append(options_.private_data, bytes_of(PairingRequest{.destination_qp = pairing.peer_qp,
							      .source_qp = own_qp,
							      .rnr_retry = pairing.rnr_retry}));
	deadline_.start(services.wire.min_retry_time);
	dial();
}

void PairDialler::hurry(std::optional<Duration> time)
{
	deadline_.stop();
	if (time)
		deadline_.start(*time);
	pause_ = 1ms;
	if (retry_.running())
		retry_.start({});
}

void PairDialler::dial()
{
	caller_ = std::make_unique<iwarp::Caller>(
		services_.wire, options_, [this](auto outcome) { answered(std::move(outcome)); });
}

void PairDialler::answered(iwarp::Caller::Outcome outcome)
{
	services_.loop().retire(std::move(caller_));
	if (outcome.link)
		return finish(std::move(*outcome.link));
	retry_.start(pause_);
	pause_ = smaller<Duration>(2 * pause_, 200ms);
}

void PairDialler::finish(std::optional<iwarp::Link> link)
{
	caller_.reset();
	retry_.stop();
	deadline_.stop();
	done_(std::move(link));
}

} // namespace c2::emu
