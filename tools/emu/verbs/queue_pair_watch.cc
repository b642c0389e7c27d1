// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// What a QP looks out for while its requests are outstanding: long waits, and regions that end.
#include "verbs/queue_pair.h"

namespace c2::emu {

void QueuePair::watch_for_wait()
{
	if (wait_timer_.running())
		return;
	watched_tag_ = first_tag_;
	wait_timer_.start(FindingList::long_wait);
}

void QueuePair::check_wait()
{
	if (pending_.empty())
		return;
	if (watched_tag_ == first_tag_ && transport_)
		if (Reason cause = transport_->explain_wait())
			diagnosis_.request_waits(pending_.front(), std::move(cause));
	watch_for_wait();
}

void QueuePair::note_keys()
{
	while (!keys_.empty() && keys_.front().tag < first_tag_)
		keys_.pop();
	for (const Segment &segment : std::span(next_.buffer.segments).first(next_.buffer.count))
		keys_.push({first_tag_ + pending_.size() - 1, segment.stag});
}

void QueuePair::check_unused(u32 stag)
{
	for (std::size_t index = 0; index < keys_.size(); ++index) {
		const KeyInUse &key = keys_[index];
		if (key.stag != stag || key.tag < first_tag_)
			continue;
		diagnosis_.hazard(
			because(FindingKind::region_in_use,
				"the region of lkey {:#x} was deregistered under an outstanding {}",
				stag, describe(pending_[key.tag - first_tag_])));
		return;
	}
}

} // namespace c2::emu
