// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <c2link/base.h>

namespace c2link {

const char *describe(Reason reason)
{
	switch (reason) {
	case Reason::ok:
		return "success";
	case Reason::would_block:
		return "there is no room to send yet";
	case Reason::stalled:
		return "the receiving port is full";
	case Reason::too_large:
		return "the data is too large";
	case Reason::not_connected:
		return "not connected yet";
	case Reason::closed:
		return "closed";
	case Reason::peer_closed:
		return "closed by the peer";
	case Reason::disconnected:
		return "the connection was lost";
	case Reason::refused:
		return "connection refused";
	case Reason::rejected:
		return "rejected by the peer";
	case Reason::unreachable:
		return "no RDMA device reaches that address";
	case Reason::timed_out:
		return "timed out";
	case Reason::device_removed:
		return "the RDMA device was removed";
	case Reason::device_error:
		return "the RDMA device reported an error";
	case Reason::protocol_error:
		return "the peer broke the protocol";
	case Reason::version_mismatch:
		return "the peer speaks another version of the protocol";
	case Reason::peer_restarted:
		return "the peer has restarted";
	case Reason::session_lost:
		return "the peer has given up the session";
	case Reason::no_resources:
		return "a limit on resources was reached";
	case Reason::address_in_use:
		return "the address is in use";
	case Reason::unsupported:
		return "the RDMA device cannot do that";
	case Reason::invalid_argument:
		return "invalid argument";
	}
	return "unknown reason";
}

} // namespace c2link
