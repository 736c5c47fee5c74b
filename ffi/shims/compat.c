// SPDX-License-Identifier: MIT OR GPL-2.0
/* The C half of rust/module/compat.rs, for Linux 7.2 only: turns interrupts off, and counts. */
#include <linux/irqflags.h>
#include <linux/percpu.h>

#include "shims.h"

static DEFINE_PER_CPU(unsigned int, depth);
static DEFINE_PER_CPU(unsigned long, outermost_flags);

void tinkey_interrupts_disable(void)
{
	unsigned long flags;

	local_irq_save(flags);
	if (this_cpu_inc_return(depth) == 1)
		this_cpu_write(outermost_flags, flags);
}

void tinkey_interrupts_enable(void)
{
	unsigned long flags = this_cpu_read(outermost_flags);

	if (this_cpu_dec_return(depth) == 0)
		local_irq_restore(flags);
}
