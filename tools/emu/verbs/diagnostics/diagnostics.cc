// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "verbs/diagnostics/diagnostics.h"

namespace c2::emu {

const DestroyedQp *Diagnostics::find_destroyed(u32 qp) const
{
	const auto entry = destroyed_.find(qp % limits::qps);
	return entry != destroyed_.end() && entry->second.owner.qp == qp ? &entry->second : nullptr;
}

void Diagnostics::connect_failed(Finding finding)
{
	if (finding.cause.kind != FindingKind::connect_rejected || !finding.peer ||
	    !connections_.contains({finding.owner.process.pid, *finding.peer}))
		findings.add(std::move(finding));
}

void Diagnostics::connection_begins(const Process &process, const IpAddress &peer)
{
	connections_.emplace(process.pid, peer);
	findings.erase_if([&](const Finding &finding) {
		return (finding.cause.kind == FindingKind::connect_failed ||
			finding.cause.kind == FindingKind::connect_rejected) &&
		       finding.owner.process == process && finding.peer == peer;
	});
}

void Diagnostics::connection_ends(const Process &process, const IpAddress &peer)
{
	connections_.extract({process.pid, peer});
}

} // namespace c2::emu
