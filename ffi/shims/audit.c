// SPDX-License-Identifier: MIT OR GPL-2.0
/* Writes events to the kernel's audit system and to the tracepoint. */
#include <linux/audit.h>
#include <linux/cred.h>

#include "shims.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

bool tinkey_audit_enabled(void)
{
	return audit_enabled != AUDIT_OFF;
}

void tinkey_record(const struct tinkey_event *event, bool to_audit, u32 suppressed)
{
	char op[16], reason[16], fp[2 * TINKEY_FINGERPRINT_SIZE + 1] = "?";
	struct audit_buffer *record;

	snprintf(op, sizeof(op), "%.*s", (int)event->op_len, event->op);
	snprintf(reason, sizeof(reason), "%.*s", (int)event->reason_len, event->reason);
	if (event->fingerprint)
		snprintf(fp, sizeof(fp), "%*phN", TINKEY_FINGERPRINT_SIZE, event->fingerprint);
	trace_tinkey_event(op, fp, from_kuid(&init_user_ns, current_euid()), reason, event->error);

	if (!to_audit || !tinkey_audit_enabled())
		return;
	/* This waits while the backlog is full. A record that is lost all the same counts as lost. */
	record = audit_log_start(NULL, GFP_KERNEL, AUDIT_KERNEL_OTHER);
	if (!record)
		return;
	audit_log_format(record, "module=tinkey op=%s fp=%s reason=%s errno=%d suppressed=%u", op, fp,
			 reason, event->error, suppressed);
	audit_log_task_info(record);
	audit_log_format(record, " res=%d", !event->error);
	audit_log_end(record);
}
