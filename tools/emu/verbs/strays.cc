// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "verbs/strays.h"

namespace c2::emu {

void set_flows_from_path(QueuePair &qp)
{
	const Path &path = qp.attributes().path;
	qp.diagnosis().set_flows(flow_to(path.source, path.destination, qp.attributes().peer_qp),
				 flow_to(path.destination, path.source, qp.number()));
}

Reason Strays::explain(const QueuePair *qp, const Flow &flow, QpType type,
		       std::optional<u32> source_qp)
{
	using enum FindingKind;
	const u32 number = flow.to.number;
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
		return because(peer_not_ready, "QP {:#x} is in ERR", number);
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

// A QP in the error state is usually being taken down, and so is its peer.
void Strays::request(const Flow &flow, QpType type)
{
	const QueuePair *qp = find_qp(flow.to.number);
	suspect(flow, type, {}, qp && qp->state() != QpState::error);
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
		findings_.suspect(
			{.cause = std::move(reason), .role = Finding::Role::target, .flow = flow});
	else if (!qp->diagnosis().is_holding_up(reason.kind))
		qp->diagnosis().hold_up_peer(std::move(reason), flow, may_last);
}

void Strays::message(const Flow &flow, QpType type)
{
	QueuePair *qp = find_qp(flow.to.number);
	Reason reason = explain(qp, flow, type, {});
	if (qp)
		qp->diagnosis().dropped("message", std::move(reason));
	else
		findings_.add({std::move(reason), {}, "incoming message: dropped"});
}

void Strays::packet(Reason reason)
{
	findings_.add({std::move(reason), {}, "incoming packet: dropped"});
}

} // namespace c2::emu
