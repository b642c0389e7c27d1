// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What the checks of sends and of receives have in common.
#include "findings/checker.h"

#include <ctime>

namespace c2::provider {

bool Allowance::take(u64 bytes)
{
	if (left_ <= 0) {
		// The coarse clock never needs a system call.
		timespec now;
		clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
		const std::int64_t now_ms = now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
		const std::int64_t since = last_refill_ms_ ? now_ms - last_refill_ms_ : 0;
		left_ += bytes_per_second * smaller(since, 1000) / 1000;
		last_refill_ms_ = now_ms;
		if (left_ <= 0)
			return false;
	}
	left_ -= std::int64_t(smaller(bytes_per_inspection + bytes, bytes_per_second));
	return true;
}

// In a child, the parent's requests use other memory than the child's, even at the same addresses.
void Checker::follow_fork()
{
	if (!origin_.adopt())
		return;
	probe_.open_page_map();
	sinks_.clear();
	messages_.clear();
	send_allowance_ = receive_allowance_ = {};
}

void Checker::add_region(u32 lkey, const Range &range, u64 address)
{
	follow_fork();
	regions_[lkey] = {range, address, probe_.frames_of(range)};
}

// An SGE outside the process's regions is left out. The adapter judges those.
void Checker::log(WorkLog &log, u32 index, u64 wr_id, std::span<const c2_sge> sges)
{
	follow_fork();
	LoggedWork &work = log[index];
	work = {.wr_id = wr_id, .posted = ++tick_, .outstanding = true};
	for (const c2_sge &sge : sges) {
		const auto found = regions_.find(sge.lkey);
		if (found == regions_.end() || !sge.length)
			continue;
		const Region &region = found->second;
		const u64 offset = sge.addr - region.address;
		if (!fits(offset, sge.length, region.range.length))
			continue;
		work.buffer_count++;
		log.buffers(index).back() = {{region.range.start + offset, sge.length}, sge.lkey};
	}
}

// Returns whether the buffers are still the memory that was registered.
bool Checker::check_mappings(const Subject &subject, const char *what,
			     std::span<const Buffer> buffers)
{
	for (const Buffer &buffer : buffers) {
		const Region &region = regions_.find(buffer.lkey)->second;
		const MemoryProbe::Mapped mapped = probe_.compare(buffer, region.pinned);
		if (mapped == MemoryProbe::Mapped::as_pinned)
			continue;
		notes_.hazard(
			subject,
			{FindingKind::stale_mapping,
			 "a %s uses %" PRIu64 " bytes at %#" PRIx64 ", which have been %s since "
			 "the region of lkey %#x was registered; the adapter still uses the old "
			 "pages",
			 what, buffer.length, buffer.start,
			 mapped == MemoryProbe::Mapped::not_at_all ? "unmapped"
								   : "replaced by other memory",
			 buffer.lkey});
		return false;
	}
	return true;
}

void Checker::owe_completion(CheckedCq &cq, const Subject &subject)
{
	if (++cq.owed <= cq.entries || std::exchange(cq.reported, true))
		return;
	notes_.hazard(subject, {FindingKind::cq_too_small,
				"%u receives and signalled requests are outstanding on a CQ of %u "
				"entries, which overflows if they complete before it is polled",
				cq.owed, cq.entries.load()});
}

void Checker::polled(CheckedQp &qp, const c2_wc &wc, u32 unread)
{
	const int saved_errno = errno;
	if (wc.opcode & C2_WC_RECV)
		receive_completed(qp, wc, unread);
	else
		sends_completed(qp, wc.status == C2_WC_SUCCESS);
	errno = saved_errno;
}

void Checker::forget(CheckedQp &qp)
{
	for (u32 index = qp.sends.oldest; index != qp.sends.end; index = qp.sends.next(index))
		retire_send(qp, index);
	WorkLog &receives = qp.own_receives;
	for (u32 index = receives.oldest; index != receives.end; index = receives.next(index)) {
		receives[index].outstanding = false;
		qp.receive_cq->owed--;
	}
	qp.sends.oldest = qp.sends.end = qp.first_watched = receives.oldest = receives.end = 0;
	// The QP's completions have left its CQs, so the counts of arrivals no longer hold.
	messages_.clear();
}

} // namespace c2::provider
