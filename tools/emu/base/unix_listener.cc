// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "base/unix_listener.h"

#include <format>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/log.h"

namespace c2::emu {
namespace {

sockaddr_un address_of(const std::string &path)
{
	sockaddr_un address = {.sun_family = AF_UNIX};
	if (path.size() >= sizeof address.sun_path)
		throw std::runtime_error(std::format("the socket path {} is too long", path));
	path.copy(address.sun_path, path.size());
	return address;
}

Fd unix_socket()
{
	return Fd(must(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
		       "create a socket"));
}

// Only a socket that a dead server left may be replaced.
void check_replaceable(const std::filesystem::path &path)
{
	const auto status = std::filesystem::symlink_status(path);
	if (!exists(status))
		return;
	if (!is_socket(status))
		throw std::runtime_error(std::format(
			"{} exists and is not a socket: choose another path", path.string()));
	const sockaddr_un address = address_of(path);
	if (connect(unix_socket().get(), reinterpret_cast<const sockaddr *>(&address),
		    sizeof address) == 0 ||
	    errno != ECONNREFUSED)
		throw std::runtime_error(
			std::format("another server is using {}: stop it, or choose another path",
				    path.string()));
	log("replacing the stale socket {}", path.string());
}

} // namespace

UnixListener::UnixListener(EventLoop &loop, std::filesystem::path path,
			   std::function<void(Fd)> on_client)
	: path_(std::move(path)), socket_(unix_socket()),
	  watch_(loop, [this, on_client = std::move(on_client)](u32) {
		  Fd client(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC));
		  if (client)
			  on_client(std::move(client));
	  })
{
	check_replaceable(path_);
	const std::string temporary_path = std::format("{}.{}", path_.string(), getpid());
	const sockaddr_un address = address_of(temporary_path);
	must(fchmod(socket_.get(), S_IRUSR | S_IWUSR), "restrict the socket");
	must(bind(socket_.get(), reinterpret_cast<const sockaddr *>(&address), sizeof address),
	     "create " + path_.string());
	must(listen(socket_.get(), 8), "listen on " + path_.string());
	std::filesystem::rename(temporary_path, path_);
	watch_.make_essential();
	watch_.set(socket_.get(), EPOLLIN);
}

} // namespace c2::emu
