// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "findings/text.h"

#include <cstdarg>
#include <cstdio>
#include <cstring>

#include <infiniband/verbs.h>

namespace c2::provider {

Text &Text::add(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	std::vsnprintf(&characters_[length_], characters_.size() - length_, format, arguments);
	va_end(arguments);
	length_ += std::strlen(&characters_[length_]);
	return *this;
}

Text &Text::add_count(u64 count, const char *noun)
{
	return add("%" PRIu64 " %s%s", count, noun, count == 1 ? "" : "s");
}

Text &Text::add_separator(std::size_t index, std::size_t count)
{
	return index ? add("%s", index + 1 == count ? " and " : ", ") : *this;
}

Text &Text::add_flags(u32 mask, const char *prefix, std::span<const char *const> names)
{
	const int count = std::popcount(mask);
	for (int index = 0; mask; mask &= mask - 1) {
		const unsigned bit = std::countr_zero(mask);
		add_separator(index++, count);
		if (bit < names.size() && names[bit])
			add("%s%s", prefix, names[bit]);
		else
			add("the flag %#x", 1U << bit);
	}
	return *this;
}

Cause::Cause(FindingKind kind, const char *format, ...) : kind(kind)
{
	std::array<char, Note::max_size> characters;
	va_list arguments;
	va_start(arguments, format);
	std::vsnprintf(characters.data(), characters.size(), format, arguments);
	va_end(arguments);
	text.add("%s", characters.data());
}

const char *error_name(int error)
{
	const char *name = strerrorname_np(error);
	return name ? name : "an unknown error";
}

const char *state_name(u32 verbs_state)
{
	constexpr std::array names = {"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};
	return verbs_state < names.size() ? names[verbs_state] : "an unknown state";
}

const char *qp_type_name(u32 verbs_type)
{
	if (verbs_type == IBV_QPT_RC)
		return "RC";
	if (verbs_type == IBV_QPT_XRC_SEND || verbs_type == IBV_QPT_XRC_RECV)
		return verbs_type == IBV_QPT_XRC_SEND ? "XRC_SEND" : "XRC_RECV";
	return verbs_type == IBV_QPT_UC ? "UC" : "UD";
}

const char *operation_name(u32 opcode)
{
	switch (opcode) {
	case IBV_WR_RDMA_WRITE:
		return "Write";
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		return "Write with immediate data";
	case IBV_WR_SEND:
		return "Send";
	case IBV_WR_SEND_WITH_IMM:
		return "Send with immediate data";
	case IBV_WR_SEND_WITH_INV:
		return "Send with invalidate";
	case IBV_WR_RDMA_READ:
		return "Read";
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		return "Compare and Swap";
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return "Fetch and Add";
	case IBV_WR_LOCAL_INV:
		return "local invalidation";
	case IBV_WR_BIND_MW:
		return "bind";
	case IBV_WR_FLUSH:
		return "Flush";
	case IBV_WR_ATOMIC_WRITE:
		return "Atomic Write";
	default:
		return "request";
	}
}

} // namespace c2::provider
