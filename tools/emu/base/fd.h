/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#pragma once

#include <cerrno>
#include <string>
#include <system_error>
#include <unistd.h>
#include <utility>

namespace c2::emu {

class Fd {
public:
	Fd() = default;
	explicit Fd(int fd) : fd_(fd) {}
	Fd(Fd &&other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
	Fd &operator=(Fd other) noexcept
	{
		std::swap(fd_, other.fd_);
		return *this;
	}
	~Fd()
	{
		if (fd_ >= 0)
			::close(fd_);
	}

	int get() const { return fd_; }
	explicit operator bool() const { return fd_ >= 0; }

private:
	int fd_ = -1;
};

// Throws if a system call has failed. It is only for set-up, where a failure ends the program:
// nothing that a guest or a peer does may throw.
template <typename Result>
Result must(Result result, const std::string &action)
{
	if (result < 0)
		throw std::system_error(errno, std::generic_category(), "cannot " + action);
	return result;
}

inline std::error_code last_error()
{
	return {errno, std::generic_category()};
}

inline bool would_block()
{
	return errno == EAGAIN || errno == EINTR;
}

} // namespace c2::emu
