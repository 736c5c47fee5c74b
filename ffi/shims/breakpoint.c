// SPDX-License-Identifier: MIT OR GPL-2.0
/* Reserves hardware breakpoints, so that no debugger can have them, and finds those that do. */
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <linux/pid_namespace.h>
#include <linux/sched/task.h>

#include "shims.h"

/* A disabled breakpoint counts as one of the CPU's four, but is never written to the debug registers. */
struct perf_event *tinkey_breakpoint_reserve(unsigned int cpu)
{
	static char unwatched;
	struct perf_event_attr attr;

	hw_breakpoint_init(&attr);
	attr.bp_addr = (unsigned long)&unwatched;
	attr.bp_len = HW_BREAKPOINT_LEN_1;
	attr.bp_type = HW_BREAKPOINT_W;
	attr.disabled = 1;
	return perf_event_create_kernel_counter(&attr, cpu, NULL, NULL, NULL);
}

void tinkey_breakpoint_release(struct perf_event *event)
{
	unregister_hw_breakpoint(event);
}

/* ptrace's breakpoints stay with the tracee, even once the tracer has gone. */
static bool has_breakpoint(struct task_struct *task)
{
	struct perf_event *event;

	for (int n = 0; n < HBP_NUM; n++) {
		if (READ_ONCE(task->thread.ptrace_bps[n]))
			return true;
	}
	guard(mutex)(&task->perf_event_mutex);
	list_for_each_entry(event, &task->perf_event_list, owner_entry) {
		if (event->attr.type == PERF_TYPE_BREAKPOINT)
			return true;
	}
	return false;
}

int tinkey_breakpoint_user(int from)
{
	struct pid_namespace *ns = task_active_pid_ns(current);

	for (int next = from;; next++) {
		struct task_struct *task;
		bool found;

		scoped_guard(rcu) {
			struct pid *pid = find_ge_pid(next, ns);

			if (!pid)
				return 0;
			next = pid_nr_ns(pid, ns);
			task = get_pid_task(pid, PIDTYPE_PID);
		}
		if (!task)
			continue;
		found = has_breakpoint(task);
		put_task_struct(task);
		if (found)
			return next;
		cond_resched();
	}
}
