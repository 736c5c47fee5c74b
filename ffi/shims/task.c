// SPDX-License-Identifier: MIT OR GPL-2.0
/* Asks about the current task and the time, and lets the task wait. */
#include <linux/cred.h>
#include <linux/rcupdate.h>
#include <linux/sched.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <linux/timekeeping.h>

#include "shims.h"

bool tinkey_caller_is_user(u32 id)
{
	return uid_eq(current_euid(), make_kuid(&init_user_ns, id));
}

bool tinkey_caller_is_in_group(u32 id)
{
	return in_egroup_p(make_kgid(&init_user_ns, id));
}

s64 tinkey_real_seconds(void)
{
	return ktime_get_real_seconds();
}

u64 tinkey_uptime_seconds(void)
{
	return ktime_get_seconds();
}

void tinkey_synchronize_rcu(void)
{
	synchronize_rcu();
}

bool tinkey_fatal_signal_pending(void)
{
	return fatal_signal_pending(current);
}

void tinkey_cond_resched(void)
{
	cond_resched();
}

void *tinkey_stack_limit(void)
{
	char here = 0;

	if (!object_is_on_stack(&here))
		return NULL;
	/* The last word is the kernel's overflow marker. */
	return end_of_stack(current) + 1;
}
