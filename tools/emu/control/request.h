/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// What the commands of the control socket share.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include <c2/types.h>

namespace c2::emu::control {

using Json = nlohmann::json;

Json refusal(const std::string &reason);
// Empty if the field is not a whole number up to `maximum`.
std::optional<u64> number(const Json &request, const char *name, u64 if_absent, u64 maximum);
// A misspelt key would otherwise count as one that was left out.
std::optional<Json> refuse_other_keys(const Json &request, const std::vector<std::string> &known);

} // namespace c2::emu::control
