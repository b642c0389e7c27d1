// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "verbs/transport.h"

#include "verbs/queue_pair.h"

namespace c2::emu {

void Transport::handle_local_error(std::optional<u64> failed_request, Status status)
{
	qp_.fail(failed_request, status);
}

} // namespace c2::emu
