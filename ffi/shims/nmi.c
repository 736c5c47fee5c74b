// SPDX-License-Identifier: MIT OR GPL-2.0
/* Installs the module's NMI handler, and sends the NMI that tries it out. */
#include <linux/cpumask.h>
#include <asm/apic.h>
#include <asm/cpufeature.h>
#include <asm/nmi.h>

#include "shims.h"

static int handle_nmi(unsigned int type, struct pt_regs *regs)
{
	return tinkey_on_nmi(regs) ? NMI_HANDLED : NMI_DONE;
}

int tinkey_nmi_register(void)
{
	/* Perf and backtraces copy the saved registers, so this handler must scrub them first. */
	return register_nmi_handler(NMI_LOCAL, handle_nmi, NMI_FLAG_FIRST, "tinkey");
}

void tinkey_nmi_unregister(void)
{
	unregister_nmi_handler(NMI_LOCAL, "tinkey");
}

void tinkey_nmi_send(unsigned int cpu)
{
	__apic_send_IPI_mask(cpumask_of(cpu), NMI_VECTOR);
}

bool tinkey_fred_enabled(void)
{
	return cpu_feature_enabled(X86_FEATURE_FRED);
}
