// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "net/namespace.h"

#include <csignal>
#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <linux/nsfs.h>

#include "base/bytes.h"
#include "base/fd.h"
#include "base/log.h"

namespace c2::emu::net {
namespace {

constexpr auto own_network_namespace = "/proc/self/ns/net";

// A process that makes a user namespace loses its privileges at once, so a child makes it. The
// child shares this process's memory and descriptors, and has ended when clone() returns.
Fd make_owned_namespace()
{
	const auto open_namespace = [](void *result) {
		*static_cast<int *>(result) = open(own_network_namespace, O_RDONLY | O_CLOEXEC);
		return 0;
	};
	constexpr int flags =
		CLONE_NEWUSER | CLONE_NEWNET | CLONE_VM | CLONE_FILES | CLONE_VFORK | SIGCHLD;
	std::vector<u8> stack(256 << 10);
	int fd = -1;
	const pid_t child = clone(open_namespace, stack.data() + stack.size(), flags, &fd);
	if (child > 0)
		waitpid(child, nullptr, 0);
	return Fd(fd);
}

ino_t identity_of(const Fd &space)
{
	struct stat status = {};
	must(fstat(space.get(), &status), "identify a namespace");
	return status.st_ino;
}

} // namespace

void enter_network_namespace()
{
	const Fd space = make_owned_namespace();
	const std::error_code no_user_namespace = space ? std::error_code() : last_error();
	if ((space ? setns(space.get(), CLONE_NEWNET) : unshare(CLONE_NEWNET)) < 0)
		throw std::runtime_error(
			std::format("cannot create a network namespace ({}): run as root, or with "
				    "CAP_SYS_ADMIN and CAP_NET_ADMIN",
				    last_error().message()));
	if (!space)
		log("cannot create a user namespace ({}), so CAP_NET_ADMIN stays valid on the host",
		    no_user_namespace.message());
}

void give_up_host_privileges()
{
	const Fd network(must(open(own_network_namespace, O_RDONLY | O_CLOEXEC),
			      "open the network namespace"));
	const Fd owner(must(ioctl(network.get(), NS_GET_USERNS), "find the namespace's owner"));
	const Fd current(
		must(open("/proc/self/ns/user", O_RDONLY | O_CLOEXEC), "open the user namespace"));
	if (identity_of(owner) != identity_of(current))
		must(setns(owner.get(), CLONE_NEWUSER), "enter the user namespace");
}

} // namespace c2::emu::net
