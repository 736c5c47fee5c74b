// SPDX-License-Identifier: MIT OR GPL-2.0
/* Reserves hardware breakpoints, so that no debugger can have them. */
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>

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
