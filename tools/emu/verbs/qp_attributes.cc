// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "verbs/qp_attributes.h"

namespace c2::emu {
namespace {

using namespace std::chrono_literals;
using Modify = extended::QpModify;

Result<> check_datagram_attributes(const Modify &request)
{
	if (request.mask & ~(Modify::set_state | Modify::set_qkey))
		return refuse(Status::bad_modifier);
	return {};
}

Result<> check_connected_attributes(const Modify &request, QpState state)
{
	const u32 mask = request.mask;
	// The peer is given with the step to ready-to-receive, and at no other time.
	const bool needs_peer =
		mask & Modify::set_state && request.state == QpState::ready_to_receive;
	const bool has_peer = mask & Modify::set_peer;
	if (mask & Modify::set_qkey || needs_peer != has_peer)
		return refuse(Status::bad_modifier);
	const Result<> depths = check_read_depths(mask & Modify::set_ord ? request.ord : 0,
						  mask & Modify::set_ird ? request.ird : 0);
	if (!depths || !has_peer)
		return depths;

	const Path &path = request.path;
	if (state != QpState::idle)
		return refuse(Status::wrong_qp_state);
	if (path.destination.is_multicast() || path.source.is_ipv4() != path.destination.is_ipv4())
		return refuse(Status::bad_address);
	return {};
}

} // namespace

Result<> check_read_depths(u32 ord, u32 ird)
{
	if (ord > limits::read_depth)
		return refuse(Status::bad_ord);
	if (ird > limits::read_depth)
		return refuse(Status::bad_ird);
	return {};
}

Result<> check_attributes(const Modify &request, QpType type, QpState state)
{
	return type == QpType::datagram ? check_datagram_attributes(request)
					: check_connected_attributes(request, state);
}

void QpAttributes::apply(const Modify &request)
{
	const u32 mask = request.mask;
	if (mask & Modify::set_flags)
		flags = request.flags;
	if (mask & Modify::set_ord)
		ord = request.ord;
	if (mask & Modify::set_ird)
		ird = request.ird;
	if (mask & Modify::set_qkey)
		qkey = request.qkey;
	if (mask & Modify::set_peer) {
		path = request.path;
		peer_qp = request.peer_qp;
	}
	if (mask & Modify::set_rnr_timer)
		rnr_timer = request.rnr_timer;
	if (mask & Modify::set_retries) {
		timeout = request.timeout;
		retry_count = request.retry_count;
		rnr_retry = request.rnr_retry;
	}
}

std::optional<Duration> QpAttributes::retry_time() const
{
	if (timeout == 0)
		return {};
	return 4096ns * (std::int64_t{1} << (timeout & 31)) * (retry_count + 1);
}

std::optional<Duration> QpAttributes::rnr_time(u8 peer_rnr_retry) const
{
	constexpr u8 endless = 7;
	if (peer_rnr_retry >= endless)
		return {};
	// The timer's codes stand for 10, 20, 30, 40, 60, 80, 120 µs and so on; 0 is the longest.
	const unsigned code = rnr_timer & 31 ? rnr_timer & 31 : 32;
	const auto step = code == 1 ? 10us : (code % 2 ? 15us : 10us) * (1 << code / 2);
	return step * peer_rnr_retry;
}

} // namespace c2::emu
