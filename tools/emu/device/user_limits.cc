// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "device/user_limits.h"

#include <algorithm>
#include <charconv>
#include <format>

namespace c2::emu {
namespace {

struct NamedLimit {
	std::string_view name;
	u32 UserLimits::*field;
	u32 least;
};

constexpr NamedLimit named_limits[] = {
	{"max_sge", &UserLimits::max_sge, 1},
	{"max_inline_data", &UserLimits::max_inline_data, 0},
	{"max_qp_wr", &UserLimits::max_qp_wr, 1},
	{"max_cqe", &UserLimits::max_cqe, 1},
	{"max_qp_rd_atom", &UserLimits::max_qp_rd_atom, 1},
	{"max_qp", &UserLimits::max_qp, 1},
	{"max_cq", &UserLimits::max_cq, 1},
	{"max_pd", &UserLimits::max_pd, 1},
	{"max_mr", &UserLimits::max_mr, 1},
	{"max_mw", &UserLimits::max_mw, 0},
	{"max_srq", &UserLimits::max_srq, 0},
	{"max_ah", &UserLimits::max_ah, 1},
	{"atomics", &UserLimits::atomics, 0},
};

// Neither case nor blanks count, and a hyphen stands for an underscore.
std::string plain_spelling(std::string_view setting)
{
	std::string plain;
	for (const unsigned char letter : setting)
		if (!std::isspace(letter))
			plain += letter == '-' ? '_' : char(std::tolower(letter));
	return plain;
}

std::optional<u32> limit_value(std::string_view text)
{
	if (text == "off" || text == "no" || text == "none" || text == "false")
		return 0;
	if (text == "on" || text == "yes" || text == "true")
		return 1;
	u32 value = 0;
	const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
	return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

std::string limit_names()
{
	std::string names;
	for (const NamedLimit &limit : named_limits)
		names.append(names.empty() ? "" : ", ").append(limit.name);
	return names;
}

} // namespace

std::expected<void, std::string> UserLimits::lower(std::string_view setting)
{
	const std::string plain = plain_spelling(setting);
	const std::size_t equals = plain.find('=');
	if (equals == std::string::npos)
		return std::unexpected(std::format("{} is not of the form max_sge=2", setting));
	const std::string name = plain.substr(0, equals);
	const NamedLimit *limit = std::ranges::find(named_limits, name, &NamedLimit::name);
	if (limit == std::end(named_limits))
		return std::unexpected(
			std::format("there is no limit {}: choose from {}", name, limit_names()));

	const u32 least = limit->least;
	const u32 most = UserLimits().*limit->field;
	const std::optional<u32> value = limit_value(std::string_view(plain).substr(equals + 1));
	if (!value || *value < least || *value > most)
		return std::unexpected(
			std::format("{}: {} must be from {} to {}", setting, name, least, most));
	this->*limit->field = *value;
	return {};
}

} // namespace c2::emu
