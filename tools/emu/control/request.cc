// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "control/request.h"

#include <algorithm>
#include <format>

namespace c2::emu::control {

Json refusal(const std::string &reason)
{
	return {{"error", reason}};
}

std::optional<u64> number(const Json &request, const char *name, u64 if_absent, u64 maximum)
{
	const auto field = request.find(name);
	if (field == request.end() || field->is_null())
		return if_absent;
	if (!field->is_number_unsigned() || field->get<u64>() > maximum)
		return {};
	return field->get<u64>();
}

std::optional<Json> refuse_other_keys(const Json &request, const std::vector<std::string> &known)
{
	for (const auto &field : request.items())
		if (std::ranges::find(known, field.key()) == known.end())
			return refusal(std::format("there is no key {}: this command takes {}",
						   Json(field.key()).dump(), Json(known).dump()));
	return {};
}

} // namespace c2::emu::control
