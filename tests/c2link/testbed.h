// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Where common_test.cc runs: a simulated network on the host, or a real device in a guest.
#pragma once

#include <c2link/connection.h>

namespace c2link::test {

using namespace std::chrono_literals;

// The far end runs a Partner.
class Testbed {
public:
	static std::unique_ptr<Testbed> make();
	virtual ~Testbed() = default;

	virtual Loop &loop() = 0;
	// With port 0.
	virtual Address here() const = 0;
	// With the partner's first port.
	virtual Address there() const = 0;
	virtual Limits limits(Layer layer) const = 0;
	// Returns false if the time passes first.
	virtual bool run_until(const std::function<bool()> &done, Duration limit) = 0;
};

inline std::vector<std::byte> bytes_of(std::string_view text)
{
	const Bytes bytes = as_bytes(text);
	return {bytes.begin(), bytes.end()};
}

// Bytes that differ from place to place and from one number to the next.
inline std::vector<std::byte> pattern(size_t size, uint64_t number = 0)
{
	std::vector<std::byte> bytes(size);
	std::byte *out = bytes.data();
	for (size_t i = 0; i < size; i++)
		out[i] = static_cast<std::byte>((number >> i % 4 * 8) + i + i / 251);
	return bytes;
}

} // namespace c2link::test
