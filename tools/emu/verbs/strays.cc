// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "verbs/strays.h"

namespace c2::emu {
namespace {

// For so long after a QP is destroyed, its unreliable peers cannot be expected to know.
constexpr Duration straggling = std::chrono::seconds(10);

} // namespace

void set_flows_from_path(QueuePair &qp)
{
	const Path &path = qp.attributes().path;
	qp.diagnosis().set_flows(flow_to(path.source, path.destination, qp.attributes().peer_qp),
				 flow_to(path.destination, path.source, qp.number()));
}

Reason Strays::explain(const QueuePair *qp, const Flow &flow, QpType type,
		       std::optional<u32> source_qp) const
{
	using enum FindingKind;
	const u32 number = flow.to.number;
	if (const DestroyedQp *destroyed = qp ? nullptr : diagnostics_.find_destroyed(number))
		return gone(because(no_such_qp, "QP {:#x} of {} has been destroyed", number,
				    text_of(destroyed->owner.process)));
	if (!qp)
		return because(no_such_qp, "there is no QP {:#x}, to which {} sends", number,
			       text_of(flow.from.address));
	if (qp->type() != type)
		return because(wrong_peer, "QP {:#x} is of type {}, and the sender needs type {}",
			       number, name_of(qp->type()), name_of(type));
	if (const FindingKind failure = qp->diagnosis().failure();
	    qp->state() == QpState::error && failure != none)
		return because(peer_not_ready, "QP {:#x} is in ERR, after its finding {}", number,
			       name_of(failure));
	if (qp->state() == QpState::error)
		return gone(because(peer_not_ready, "QP {:#x} is in ERR", number));
	if (qp->state() == QpState::reset && qp->diagnosis().was_connected())
		return gone(because(peer_not_ready, "QP {:#x} has been reset", number));
	if (!qp->is_ready())
		return because(peer_not_ready, "QP {:#x} is in {}, and receives only from RTR on",
			       number, name_of(qp->state()));

	const QpAttributes &attributes = qp->attributes();
	if (source_qp && source_qp != attributes.peer_qp)
		return because(wrong_peer,
			       "QP {:#x} has dest_qp_num {:#x}, and the sender is QP {:#x}", number,
			       attributes.peer_qp, *source_qp);
	return because(wrong_peer,
		       "QP {:#x} is connected from {} to {}, and the message came from {} to {}",
		       number, text_of(attributes.path.source),
		       text_of(attributes.path.destination), text_of(flow.from.address),
		       text_of(flow.to.address));
}

// A QP that has gone to ERR or back to RESET is usually being taken down, and so is its peer.
void Strays::request(const Flow &flow, QpType type)
{
	const QueuePair *qp = find_qp(flow.to.number);
	suspect(flow, type, {},
		qp && qp->state() != QpState::error &&
			!(qp->state() == QpState::reset && qp->diagnosis().was_connected()));
}

void Strays::pairing(const Flow &flow, u32 source_qp)
{
	suspect(flow, QpType::connected, source_qp, false);
}

void Strays::suspect(const Flow &flow, QpType type, std::optional<u32> source_qp, bool may_last)
{
	QueuePair *qp = find_qp(flow.to.number);
	Reason reason = explain(qp, flow, type, source_qp);
	if (!qp)
		diagnostics_.findings.suspect({.cause = std::move(reason),
					       .role = Finding::Role::target,
					       .flow = flow,
					       .peer = flow.from.address});
	else if (!qp->diagnosis().is_holding_up(reason.kind))
		qp->diagnosis().hold_up_peer(std::move(reason), flow, may_last);
}

void Strays::message(const Flow &flow, QpType type)
{
	QueuePair *qp = find_qp(flow.to.number);
	Reason reason = explain(qp, flow, type, {});
	const DestroyedQp *destroyed = qp ? nullptr : diagnostics_.find_destroyed(flow.to.number);
	if (reason.gone && (!destroyed || Clock::now() - destroyed->time < straggling))
		return;
	if (qp)
		qp->diagnosis().dropped("message", std::move(reason));
	else
		diagnostics_.findings.add({std::move(reason), {}, "incoming message: dropped"});
}

void Strays::packet(Reason reason)
{
	diagnostics_.findings.add({std::move(reason), {}, "incoming packet: dropped"});
}

} // namespace c2::emu
