// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "verbs/diagnostics/finding_list.h"

#include <algorithm>
#include <cctype>
#include <ranges>

#include "base/log.h"

namespace c2::emu {
namespace {

// Drops each number, with the letters and the commas within it.
std::string without_numbers(std::string_view text)
{
	std::string rest;
	bool in_number = false;
	for (const char letter : text) {
		in_number = std::isdigit(letter) ||
			    (in_number && (std::isalpha(letter) || letter == ','));
		if (!in_number)
			rest += letter;
	}
	return rest;
}

} // namespace

FindingList::FindingList(EventLoop &loop, Trace &trace)
	: trace_(trace), timer_(loop, [this] { confirm_waits(); })
{
}

u64 FindingList::record(Finding finding, bool is_suspicion)
{
	Record record = {std::move(finding), Clock::now()};
	record.is_suspicion = is_suspicion;
	record.shape = without_numbers(record.outcome + record.cause.text);
	if (const std::optional<u64> original = find_original(record)) {
		++records_.at(*original).count;
		return *original;
	}
	if (records_.size() == capacity)
		make_room();
	if (!is_suspicion)
		announce(record);
	records_.emplace(++last_id_, std::move(record));
	return last_id_;
}

std::optional<u64> FindingList::find_original(const Record &repeat) const
{
	std::size_t alike = 0;
	std::optional<u64> latest;
	for (const auto &[id, record] : records_) {
		if (record.cause.kind != repeat.cause.kind || record.severity != repeat.severity ||
		    record.is_suspicion != repeat.is_suspicion ||
		    record.owner.process != repeat.owner.process || record.shape != repeat.shape)
			continue;
		if (record.owner.qp == repeat.owner.qp && record.flow == repeat.flow)
			return id;
		++alike;
		latest = id;
	}
	return alike >= max_alike ? latest : std::nullopt;
}

// The oldest suspicion goes, or else the oldest finding.
void FindingList::make_room()
{
	const auto suspicion = std::ranges::find_if(
		records_, [](const auto &entry) { return entry.second.is_suspicion; });
	dropped_ += suspicion == records_.end();
	records_.erase(suspicion == records_.end() ? records_.begin() : suspicion);
}

u64 FindingList::suspect_wait(Finding finding)
{
	const u64 id = suspect(std::move(finding));
	if (Record &record = records_.at(id); !record.due)
		record.due = Clock::now() + long_wait;
	if (!timer_.running())
		timer_.start(long_wait);
	return id;
}

void FindingList::confirm_waits()
{
	const Clock::time_point now = Clock::now();
	std::optional<Clock::time_point> next;
	for (Record &record : std::views::values(records_)) {
		if (record.due > now) {
			next = std::min(next.value_or(*record.due), *record.due);
		} else if (std::exchange(record.due, {})) {
			record.is_suspicion = false;
			announce(record);
		}
	}
	if (next)
		timer_.start(*next - now);
}

void FindingList::withdraw(u64 id)
{
	if (const auto entry = records_.find(id); entry != records_.end() && !--entry->second.count)
		records_.erase(entry);
}

void FindingList::abandon(u64 id)
{
	if (const auto entry = records_.find(id); entry != records_.end())
		entry->second.due.reset();
}

void FindingList::erase_if(const std::function<bool(const Finding &)> &is_harmless)
{
	std::erase_if(records_, [&](const auto &entry) { return is_harmless(entry.second); });
}

void FindingList::clear()
{
	records_.clear();
	dropped_ = 0;
}

void FindingList::announce(const Record &record)
{
	log("{} {}: {}: {}", record.severity == Severity::hazard ? "hazard" : "error",
	    name_of(record.cause.kind), record.subject(), record.cause.text);
	trace_.add({Trace::What::finding, name_of(record.cause.kind), record.owner, record.text()});
}

} // namespace c2::emu
