// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The hazards of a send queue: buffers that change too early, and Reads that are not waited for.
#include <algorithm>

#include "findings/checker.h"

namespace c2::provider {
namespace {

// Older Reads than these are not compared with new requests.
constexpr std::size_t most_sinks = 128;
// The digest covers this much of each SGE.
constexpr u64 most_digested = Allowance::bytes_per_second;

bool reads_its_buffers(u32 opcode)
{
	return opcode == C2_WR_SEND || opcode == C2_WR_SEND_WITH_IMM ||
	       opcode == C2_WR_SEND_WITH_INV || opcode == C2_WR_RDMA_WRITE ||
	       opcode == C2_WR_RDMA_WRITE_WITH_IMM;
}

bool writes_its_buffers(u32 opcode)
{
	return opcode == C2_WR_RDMA_READ || opcode == C2_WR_ATOMIC_CMP_AND_SWP ||
	       opcode == C2_WR_ATOMIC_FETCH_AND_ADD;
}

bool any_overlaps(std::span<const Buffer> buffers, const Range &range)
{
	return std::ranges::any_of(buffers, [&](const Buffer &one) { return one.overlaps(range); });
}

bool any_overlap(std::span<const Buffer> these, std::span<const Buffer> those)
{
	return std::ranges::any_of(these,
				   [&](const Buffer &one) { return any_overlaps(those, one); });
}

u64 total_length(std::span<const Buffer> buffers)
{
	u64 length = 0;
	for (const Buffer &buffer : buffers)
		length += buffer.length;
	return length;
}

} // namespace

void Checker::send_posted(CheckedQp &qp, const c2_send_wr &wr)
{
	const Subject subject = {qp.queues->number, wr.wr_id};
	const bool reads = reads_its_buffers(wr.opcode);
	const bool writes = writes_its_buffers(wr.opcode);
	const bool by_key = writes || (reads && !(wr.flags & C2_SEND_INLINE));
	const u32 index = std::exchange(qp.sends.end, qp.sends.next(qp.sends.end));
	log(qp.sends, index, wr.wr_id, {wr.sges, by_key ? wr.sge_count : 0});
	last_send_ = tick_;
	LoggedWork &work = qp.sends[index];
	work.opcode = wr.opcode;
	work.completes = qp.queues->send.is_signalled(wr);
	if (work.completes)
		owe_completion(*qp.send_cq, subject);

	if (wr.flags & C2_SEND_FENCE)
		for (Sink &sink : sinks_)
			sink.fenced |= sink.qp == &qp;
	const bool awaits_read = reads && !sinks_.empty() && check_sinks(qp, wr);
	const std::span<const Buffer> buffers = qp.sends.buffers(index);
	if (buffers.empty())
		return;
	if (writes) {
		if (sinks_.size() == most_sinks)
			sinks_.pop_front();
		sinks_.push_back({&qp, index});
	}

	if (!send_allowance_.take(reads ? total_length(buffers) : 0))
		return;
	const int saved_errno = errno;
	if (check_mappings(subject, operation_name(wr.opcode), buffers) && reads && !awaits_read) {
		const Result<u64> digest = digest_of(buffers);
		work.has_digest = digest.has_value();
		work.digest = digest.value_or(0);
	}
	errno = saved_errno;
}

// Returns whether an earlier Read has yet to write what the newest request reads, fenced or not.
bool Checker::check_sinks(const CheckedQp &qp, const c2_send_wr &wr)
{
	const bool is_inline = wr.flags & C2_SEND_INLINE;
	const auto is_read = [&](std::span<const Buffer> sink) {
		if (!is_inline)
			return any_overlap(qp.sends.buffers(qp.queues->send.newest_record()), sink);
		return std::ranges::any_of(
			std::span(wr.sges, wr.sge_count), [&](const c2_sge &sge) {
				return any_overlaps(sink, {sge.addr, sge.length});
			});
	};

	bool overlaps = false;
	for (const Sink &sink : sinks_) {
		const std::span<const Buffer> buffers = sink.qp->sends.buffers(sink.index);
		if (!is_read(buffers))
			continue;
		overlaps = true;
		if (sink.qp == &qp && sink.fenced && !is_inline)
			continue;
		const LoggedWork &read = sink.qp->sends[sink.index];
		Cause cause(FindingKind::unfenced_read,
			    "a %s reads the buffer at %#" PRIx64
			    " that the earlier %s with wr_id %" PRIu64 " has yet to write, ",
			    operation_name(wr.opcode), buffers.front().start,
			    operation_name(read.opcode), read.wr_id);
		if (is_inline)
			cause.text.add("and inline data is copied at once, even with a fence");
		else if (sink.qp != &qp)
			cause.text.add("on QP %#x", sink.qp->queues->number);
		else
			cause.text.add("and lacks IBV_SEND_FENCE");
		notes_.hazard({qp.queues->number, wr.wr_id}, cause);
		break;
	}
	return overlaps;
}

Result<u64> Checker::digest_of(std::span<const Buffer> buffers)
{
	Result<u64> digest = 0;
	for (const Buffer &buffer : buffers)
		if (digest)
			digest = probe_.digest(
				{buffer.start, smaller(buffer.length, most_digested)}, *digest);
	return digest;
}

// The answer to a request may arrive in the request's own buffer, by a receive or by a later Read.
bool Checker::is_written_by_adapter(const CheckedQp &qp, u32 index) const
{
	const std::span<const Buffer> buffers = qp.sends.buffers(index);
	for (u32 later = index; later != qp.sends.end; later = qp.sends.next(later))
		if (writes_its_buffers(qp.sends[later].opcode) &&
		    any_overlap(buffers, qp.sends.buffers(later)))
			return true;
	const WorkLog &receives = *qp.receives;
	const bool in_order = &receives == &qp.own_receives;
	for (u32 receive = receives.oldest; receive != receives.end;
	     receive = in_order ? receives.next(receive) : receive + 1)
		if (receives[receive].outstanding &&
		    any_overlap(buffers, receives.buffers(receive)))
			return true;
	return false;
}

void Checker::check_digest(CheckedQp &qp, u32 index)
{
	LoggedWork &work = qp.sends[index];
	if (!std::exchange(work.has_digest, false))
		return;
	const std::span<const Buffer> buffers = qp.sends.buffers(index);
	const Result<u64> digest = digest_of(buffers);
	const bool differs = digest ? *digest != work.digest : digest.error() == EFAULT;
	if (!differs || is_written_by_adapter(qp, index))
		return;
	notes_.hazard({qp.queues->number, work.wr_id},
		      {FindingKind::buffer_changed,
		       "the buffer of a %s, %" PRIu64 " bytes at %#" PRIx64
		       ", %s between its post and "
		       "the poll of %s; the adapter may read it at any time until then",
		       operation_name(work.opcode), total_length(buffers), buffers.front().start,
		       digest ? "changed" : "was unmapped",
		       work.completes ? "its completion" : "a later request's completion"});
}

void Checker::retire_send(CheckedQp &qp, u32 index)
{
	LoggedWork &work = qp.sends[index];
	work.has_digest = false;
	qp.send_cq->owed -= work.completes;
	if (!writes_its_buffers(work.opcode))
		return;
	const auto sink = std::ranges::find_if(
		sinks_, [&](const Sink &one) { return one.qp == &qp && one.index == index; });
	if (sink != sinks_.end())
		sinks_.erase(sink);
}

// A completion retires the unsignalled requests before it too.
void Checker::sends_completed(CheckedQp &qp, bool succeeded)
{
	qp.send_cq->polled++;
	WorkLog &sends = qp.sends;
	const u32 oldest = qp.queues->send.oldest_record();
	for (; sends.oldest != oldest && sends.oldest != sends.end;
	     sends.oldest = sends.next(sends.oldest)) {
		if (succeeded)
			check_digest(qp, sends.oldest);
		retire_send(qp, sends.oldest);
		if (qp.first_watched == sends.oldest)
			qp.first_watched = sends.next(sends.oldest);
	}
}

void Checker::sends_withdrawn(CheckedQp &qp)
{
	WorkLog &sends = qp.sends;
	const u32 end = sends.next(qp.queues->send.newest_record());
	for (u32 index = end; index != sends.end; index = sends.next(index))
		retire_send(qp, index);
	sends.end = end;
	qp.first_watched = sends.oldest;
}

} // namespace c2::provider
