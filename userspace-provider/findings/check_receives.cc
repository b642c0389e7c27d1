// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The hazards of receives: messages that overwrite each other.
#include "findings/checker.h"

namespace c2::provider {
namespace {

constexpr std::size_t most_messages = 4096;
// Programs often let the GRHs of all their datagrams fall on the same bytes.
constexpr u64 grh_length = sizeof(ibv_grh);

} // namespace

void Checker::log_receive(WorkLog &receives, u32 index, const Subject &subject,
			  std::span<const c2_sge> sges)
{
	log(receives, index, *subject.wr_id, sges);
	if (!receives[index].buffer_count || !receive_allowance_.take(0))
		return;
	const int saved_errno = errno;
	check_mappings(subject, "receive", receives.buffers(index));
	errno = saved_errno;
}

void Checker::receive_posted(CheckedQp &qp, u64 wr_id, std::span<const c2_sge> sges)
{
	const Subject subject = {qp.queues->number, wr_id};
	WorkLog &receives = qp.own_receives;
	log_receive(receives, std::exchange(receives.end, receives.next(receives.end)), subject,
		    sges);
	owe_completion(*qp.receive_cq, subject);
}

void Checker::shared_receive_posted(WorkLog &log, u32 tag, u64 wr_id, std::span<const c2_sge> sges)
{
	log.end = larger(log.end, tag + 1);
	log_receive(log, tag, {0, wr_id}, sges);
}

void Checker::receive_completed(CheckedQp &qp, const c2_wc &wc, u32 unread)
{
	qp.receive_cq->polled++;
	WorkLog &receives = *qp.receives;
	const bool is_own = &receives == &qp.own_receives;
	if (receives.oldest == receives.end)
		return;
	const u32 index = is_own ? receives.oldest : wc.srq_tag;

	// The message may be the answer to any request so far, and then tells the program that the
	// request has arrived. Their buffers are compared now, and are the program's from here on.
	for (; qp.first_watched != qp.sends.end; qp.first_watched = qp.sends.next(qp.first_watched))
		if (wc.status == C2_WC_SUCCESS)
			check_digest(qp, qp.first_watched);

	receives[index].outstanding = false;
	if (is_own) {
		receives.oldest = receives.next(index);
		qp.receive_cq->owed--;
	}
	if (wc.status != C2_WC_SUCCESS || wc.opcode != C2_WC_RECV)
		return;
	const u64 first = wc.flags & C2_WC_GRH ? grh_length : 0;
	u64 offset = 0;
	for (const Buffer &buffer : receives.buffers(index)) {
		const u64 from = larger(offset, first);
		const u64 to = smaller(offset + buffer.length, wc.byte_len);
		if (from < to)
			check_overlap(qp, receives[index],
				      {buffer.start + from - offset, to - from}, unread);
		offset += buffer.length;
	}
}

// Receives may share a buffer if the peer sends the next message only when it is told to, as in a
// ping-pong. So a message is at risk only if the process has sent nothing since it polled the one
// before, and is lost for certain if both had arrived by then.
void Checker::check_overlap(const CheckedQp &qp, const LoggedWork &receive, const Range &bytes,
			    u32 unread)
{
	const CheckedCq &cq = *qp.receive_cq;
	auto earlier = messages_.upper_bound(bytes.start);
	if (earlier != messages_.begin() && std::prev(earlier)->second.end > bytes.start)
		--earlier;
	// The last node is used again, which saves allocating in the usual case.
	decltype(messages_)::node_type node;
	while (earlier != messages_.end() && earlier->first < bytes.end()) {
		node = messages_.extract(earlier++);
		const Message &message = node.mapped();
		const bool lost = message.cq == &cq && cq.polled <= message.arrived;
		if (receive.posted > message.polled || (!lost && last_send_ > message.polled) ||
		    !notes_.admit(FindingKind::overlapping_receives))
			continue;
		const u64 start = larger(node.key(), bytes.start);
		Text text;
		text.add("a receive was outstanding together with that of wr_id %" PRIu64
			 ", and its message overwrote %" PRIu64 " bytes of the other's at %#" PRIx64
			 " %s",
			 message.wr_id, smaller(message.end, bytes.end()) - start, start,
			 lost ? "before that was polled"
			      : "with nothing sent in between to say that they had been read");
		notes_.finding(Severity::hazard, FindingKind::overlapping_receives,
			       {qp.queues->number, receive.wr_id}, text);
	}

	const Message message = {bytes.end(), receive.wr_id, ++tick_, &cq, cq.polled + unread};
	if (node) {
		node.key() = bytes.start;
		node.mapped() = message;
		messages_.insert(earlier, std::move(node));
		return;
	}
	if (messages_.size() == most_messages)
		messages_.clear();
	messages_.emplace(bytes.start, message);
}

} // namespace c2::provider
