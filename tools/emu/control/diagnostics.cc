// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "control/diagnostics.h"

namespace c2::emu::control {
namespace {

constexpr std::array role_names = {"local", "requester", "target"};

double seconds(Duration duration)
{
	return std::chrono::duration<double>(duration).count();
}

template <typename T>
Json or_null(bool present, const T &value)
{
	return present ? Json(value) : Json();
}

Json describe(u64 id, const FindingList::Record &record)
{
	const Flow flow = record.flow.value_or(Flow{});
	const bool at_start = record.role == Finding::Role::requester;
	Json json = {
		{"id", id},
		{"kind", name_of(record.cause.kind)},
		{"severity", record.severity == Severity::hazard ? "hazard" : "error"},
		{"time", seconds(record.time.time_since_epoch())},
		{"count", record.count},
		{"subject", record.subject()},
		{"cause", record.cause.text + '.'},
		{"text", record.text()},
		{"vendor_err", or_null(record.vendor_err, record.vendor_err)},
		{"wr_id", or_null(record.wr_id.has_value(), record.wr_id.value_or(0))},
		{"role", role_names[std::size_t(record.role)]},
		{"end", or_null(record.flow.has_value(), text_of(at_start ? flow.from : flow.to))},
		{"peer_end",
		 or_null(record.flow.has_value(), text_of(at_start ? flow.to : flow.from))},
		{"peer_qp", or_null(record.peer_qp, record.peer_qp)},
		{"only_if_peer_fails", record.is_suspicion}};
	json.update(to_json(record.owner));
	return json;
}

Json describe(const Trace::Event &event)
{
	Json json = {{"time", seconds(event.time.time_since_epoch())},
		     {"what", Trace::what_names[std::size_t(event.what)]},
		     {"name", event.name},
		     {"duration", seconds(event.duration)},
		     {"args", {{"detail", event.detail}}},
		     {"flow", or_null(!event.flow.empty(), event.flow)}};
	json.update(to_json(event.owner));
	return json;
}

} // namespace

Json to_json(const Owner &owner)
{
	const Process &process = owner.process;
	return {{"pid", or_null(process.pid, process.pid)},
		{"program", or_null(!process.program.empty(), process.program)},
		{"qp", or_null(owner.qp, owner.qp)}};
}

Json list_findings(FindingList &findings, const Json &request)
{
	if (const auto refused = refuse_other_keys(request, {"command", "clear"}))
		return *refused;
	const Json clear = request.value("clear", Json(false));
	if (!clear.is_boolean())
		return refusal("\"clear\" must be true or false");
	Json reply = {{"findings", Json::array()}, {"dropped", findings.dropped()}};
	for (const auto &[id, record] : findings.records())
		reply["findings"].push_back(describe(id, record));
	if (clear.get<bool>())
		findings.clear();
	return reply;
}

Json set_checks(Diagnostics &diagnostics, const Json &request)
{
	if (const auto refused = refuse_other_keys(request, {"command", "check", "shuffle"}))
		return *refused;
	const Json check = request.value("check", Json(diagnostics.check));
	const Json seed = request.value("shuffle", Json());
	if (!check.is_boolean())
		return refusal("\"check\" must be true or false");
	if (!seed.is_null() && !seed.is_number_unsigned())
		return refusal("\"shuffle\" must be a whole number, or null");
	diagnostics.check = check.get<bool>();
	if (request.contains("shuffle"))
		diagnostics.shuffle.set_seed(seed.is_null() ? std::nullopt
							    : std::optional(seed.get<u64>()));
	const std::optional<u64> present = diagnostics.shuffle.seed();
	return {{"check", diagnostics.check},
		{"shuffle", or_null(present.has_value(), present.value_or(0))}};
}

Json control_trace(Trace &trace, const Json &request)
{
	if (const auto refused = refuse_other_keys(request, {"command", "action"}))
		return *refused;
	const Json action = request.value("action", Json());
	Json reply = Json::object();
	if (action == "start") {
		trace.start();
	} else if (action == "stop") {
		trace.stop();
	} else if (action == "read") {
		reply = {{"events", Json::array()}, {"dropped", trace.dropped()}};
		for (const Trace::Event &event : trace.take())
			reply["events"].push_back(describe(event));
	} else {
		return refusal(R"("action" must be "start", "stop" or "read")");
	}
	return reply;
}

} // namespace c2::emu::control
