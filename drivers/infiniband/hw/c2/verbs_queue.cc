// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "verbs_queue.h"

namespace c2::driver {
namespace {

constexpr u64 classic_timeout_ms = 60'000;
constexpr u64 extended_timeout_ms = 5'000;
// How long a lost interrupt can delay a reply.
constexpr unsigned recheck_ms = 100;

} // namespace

c2_errno errno_of(Status status)
{
	switch (status) {
	case Status::out_of_resources:
	case Status::no_read_resources:
	case Status::no_buffers:
		return C2_ENOMEM;
	case Status::in_use:
	case Status::qp_in_use:
	case Status::stag_in_use:
		return C2_EBUSY;
	case Status::address_in_use:
		return C2_EADDRINUSE;
	case Status::address_not_available:
		return C2_EADDRNOTAVAIL;
	case Status::connection_reset:
		return C2_ECONNRESET;
	case Status::connection_refused:
		return C2_ECONNREFUSED;
	case Status::timed_out:
		return C2_ETIMEDOUT;
	case Status::network_unreachable:
		return C2_ENETUNREACH;
	case Status::host_unreachable:
		return C2_EHOSTUNREACH;
	case Status::not_implemented:
		return C2_EOPNOTSUPP;
	case Status::qp_not_privileged:
		return C2_EPERM;
	case Status::protocol_error:
		return C2_EPROTO;
	case Status::adapter_timeout:
	case Status::qp_fatal:
		return C2_EIO;
	default:
		// Nearly all the rest name an argument that the adapter did not like.
		return C2_EINVAL;
	}
}

Result<> VerbsQueue::init(const AdapterInfo &info, const SharedWord<u16> &request_consumer,
			  const SharedWord<u16> &reply_producer)
{
	const QueueGeometry &geometry = info.requests;
	const IoMemory slots = TRY(
		device_.window(geometry.first_slot, u64{geometry.slot_count} * geometry.slot_size));
	requests_ = IoRing(slots, geometry.slot_count, geometry.slot_size);
	request_block_ = TRY(device_.index_block(geometry.index_block));
	request_consumer_ = &request_consumer;
	return replies_.init(device_, info.replies, reply_producer);
}

template <typename Condition>
Result<> VerbsQueue::wait_for(const char *complaint, Condition &&condition)
{
	// Counted in waits, so that a host that was paused does not blame the adapter.
	u64 waits = (device_.extended() ? extended_timeout_ms : classic_timeout_ms) / recheck_ms;
	while (!device_.dead()) {
		if (condition())
			return {};
		const u64 before = c2_milliseconds();
		news_.wait(recheck_ms);
		if (c2_milliseconds() / recheck_ms != before / recheck_ms && waits-- == 0)
			device_.give_up(complaint);
	}
	return fail(C2_EIO);
}

Result<> VerbsQueue::exchange(Header &request, u32 size, Tail tail, Message *reply)
{
	if (size + tail.size() > requests_.slot_size())
		return fail(C2_EINVAL);

	const Mutex::Guard guard(lock_);
	const u32 next = requests_.next(producer_);
	TRY(wait_for("it takes no requests", [&] { return next != request_consumer_->observe(); }));

	const u64 cookie = reply ? ++last_cookie_ : 0;
	request.context = cookie;
	const IoMemory slot = requests_.slot(producer_);
	slot.write(&request, size);
	(slot + size).write(tail.data(), tail.size());
	producer_ = next;
	request_block_->host_index.publish(u16(next));
	if (!reply) {
		c2_trace_request(device_.host(), request.id, u8(Status::pending));
		return {};
	}

	// The card may answer requests that asked for no reply.
	TRY(wait_for("it does not reply", [&] {
		for (u32 count = 0; count < max_ring_slots && replies_.pop(*reply); ++count)
			if (reply->as<Header>().context == cookie)
				return true;
		return false;
	}));
	const Status status = reply->as<Header>().status;
	c2_trace_request(device_.host(), request.id, u8(status));
	if (status != Status::ok)
		return fail(errno_of(status));
	return {};
}

} // namespace c2::driver
