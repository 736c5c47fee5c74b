// SPDX-License-Identifier: MIT OR GPL-2.0
/* Asks about the current task. */
#include <linux/sched.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>

#include "shims.h"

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
