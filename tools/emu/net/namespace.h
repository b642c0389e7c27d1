/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
// Gives the process a network namespace of its own, and takes away its privileges in any other.
#pragma once

namespace c2::emu::net {

// Moves the process into a new network namespace, which a new user namespace owns. The process
// keeps its privileges, and sockets that it has opened stay in the old namespace.
void enter_network_namespace();

// Joins that user namespace. From then on, capabilities count in the new network namespace alone.
// Otherwise a netlink request, even on a socket from inside, could name the host's namespace.
void give_up_host_privileges();

} // namespace c2::emu::net
