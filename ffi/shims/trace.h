/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* The tracepoint tinkey:tinkey_event, which sees every event that is audited, and drops none. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM tinkey

#if !defined(TINKEY_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define TINKEY_TRACE_H

#include <linux/tracepoint.h>

TRACE_EVENT(tinkey_event,
	TP_PROTO(const char *op, const char *fp, uid_t euid, const char *reason, int error),
	TP_ARGS(op, fp, euid, reason, error),
	TP_STRUCT__entry(
		__string(op, op)
		__string(fp, fp)
		__field(uid_t, euid)
		__string(reason, reason)
		__field(int, error)
	),
	TP_fast_assign(
		__assign_str(op);
		__assign_str(fp);
		__entry->euid = euid;
		__assign_str(reason);
		__entry->error = error;
	),
	TP_printk("op=%s fp=%s euid=%u reason=%s errno=%d", __get_str(op), __get_str(fp),
		  __entry->euid, __get_str(reason), __entry->error)
);

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
