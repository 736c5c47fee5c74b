// SPDX-License-Identifier: MIT OR GPL-2.0
/* Puts kprobes on the functions through which the kernel prints registers. */
#include <linux/kprobes.h>
#include <linux/percpu.h>
#include <asm/kdebug.h>
#include <asm/unwind.h>

#include "shims.h"

static DEFINE_PER_CPU(struct pt_regs, censored);

/*
 * Rewrites the arguments of __show_regs(regs, mode, log_lvl). Registers that may be secret are
 * replaced by a censored copy, and the mode becomes one that leaves the debug registers out.
 */
static int before_show_regs(struct kprobe *probe, struct pt_regs *call)
{
	struct pt_regs *copy = this_cpu_ptr(&censored);

	if (tinkey_on_show_regs((struct pt_regs *)call->di, copy))
		call->di = (unsigned long)copy;
	if ((enum show_regs_mode)call->si == SHOW_REGS_ALL)
		call->si = SHOW_REGS_SHORT;
	return 0;
}

#ifdef CONFIG_UNWINDER_FRAME_POINTER
/*
 * Makes unwind_next_frame(state) end the trace at registers that may be secret. Their rbp is no
 * frame pointer, and on finding that out the unwinder would print every word of the stack.
 */
static int before_unwind(struct kprobe *probe, struct pt_regs *call)
{
	struct unwind_state *state = (struct unwind_state *)call->di;

	if (!unwind_done(state) && state->regs && tinkey_on_unwind(state->regs)) {
		state->error = true;
		state->stack_info.type = STACK_TYPE_UNKNOWN;
	}
	return 0;
}

static struct kprobe unwind_guard = {
	.symbol_name = "unwind_next_frame",
	.pre_handler = before_unwind,
};
#endif

/*
 * Nothing tells a module that kprobes were disarmed globally. So a second probe changes this
 * function's argument, in the same way, and calling it shows whether probes fire.
 */
static noinline bool witness(bool fired)
{
	return fired;
}

static int before_witness(struct kprobe *probe, struct pt_regs *call)
{
	call->di = true;
	return 0;
}

static struct kprobe guard = { .symbol_name = "__show_regs", .pre_handler = before_show_regs };
static struct kprobe witness_probe = { .addr = (void *)witness, .pre_handler = before_witness };
static struct kprobe *probes[] = {
	&guard,
#ifdef CONFIG_UNWINDER_FRAME_POINTER
	&unwind_guard,
#endif
	&witness_probe,
};

int tinkey_kprobe_register(void)
{
	return register_kprobes(probes, ARRAY_SIZE(probes));
}

void tinkey_kprobe_unregister(void)
{
	unregister_kprobes(probes, ARRAY_SIZE(probes));
}

bool tinkey_kprobe_armed(void)
{
	bool (*call)(bool) = witness;

	for (int i = 0; i < ARRAY_SIZE(probes); i++)
		if (kprobe_disabled(probes[i]))
			return false;
	OPTIMIZER_HIDE_VAR(call);
	return call(false);
}
