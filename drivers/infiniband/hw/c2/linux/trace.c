// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "c2.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

void c2_trace_request(struct c2_host *host, u8 id, u8 status)
{
	trace_c2_request(host->pci, id, status);
}

void c2_trace_event(struct c2_host *host, u8 id, u8 status, u64 context)
{
	trace_c2_async_event(host->pci, id, status, context);
}
