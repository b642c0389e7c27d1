/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM c2

#if !defined(C2_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define C2_TRACE_H

#include <linux/pci.h>
#include <linux/tracepoint.h>

/* clang-format off */
TRACE_EVENT(c2_request,
	TP_PROTO(struct pci_dev *pci, u8 id, u8 status),
	TP_ARGS(pci, id, status),
	TP_STRUCT__entry(
		__string(device, pci_name(pci))
		__field(u8, id)
		__field(u8, status)
	),
	TP_fast_assign(
		__assign_str(device);
		__entry->id = id;
		__entry->status = status;
	),
	TP_printk("%s id=%u status=%u", __get_str(device), __entry->id, __entry->status)
);

TRACE_EVENT(c2_async_event,
	TP_PROTO(struct pci_dev *pci, u8 id, u8 status, u64 object),
	TP_ARGS(pci, id, status, object),
	TP_STRUCT__entry(
		__string(device, pci_name(pci))
		__field(u8, id)
		__field(u8, status)
		__field(u64, object)
	),
	TP_fast_assign(
		__assign_str(device);
		__entry->id = id;
		__entry->status = status;
		__entry->object = object;
	),
	TP_printk("%s id=%#x status=%u object=%llu", __get_str(device), __entry->id,
		  __entry->status, __entry->object)
);
/* clang-format on */

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
