// SPDX-License-Identifier: MIT OR GPL-2.0
/* Reaches the model-specific registers that govern performance counters and instruction timing. */
#include <linux/bits.h>
#include <asm/cpufeature.h>
#include <asm/cpuid/api.h>
#include <asm/msr.h>
#include <asm/perf_event.h>

#include "shims.h"

/* The kernel does not use DOITM, and so has no names for these. */
#define ARCH_CAP_HAS_DOITM	BIT_ULL(12)
#define MSR_MISC_CONTROL	0x1b01
#define MISC_CONTROL_DOITM	BIT_ULL(0)

/* A register that cannot be read does not exist, and so nothing is switched on in it. */
static u64 read_or_zero(u32 msr)
{
	u64 value;

	return rdmsrq_safe(msr, &value) ? 0 : value;
}

bool tinkey_has_architectural_pebs(void)
{
	union cpuid35_eax subleaves;

	if (!boot_cpu_has(X86_FEATURE_ARCH_PERFMON_EXT))
		return false;
	subleaves.full = cpuid_eax(ARCH_PERFMON_EXT_LEAF);
	return subleaves.split.pebs_caps_subleaf || subleaves.split.pebs_cnts_subleaf;
}

bool tinkey_pebs_is_enabled(void)
{
	return boot_cpu_has(X86_FEATURE_PEBS) && read_or_zero(MSR_IA32_PEBS_ENABLE);
}

u64 tinkey_running_counters(void)
{
	return read_or_zero(MSR_CORE_PERF_GLOBAL_CTRL);
}

void tinkey_run_counters(u64 counters)
{
	wrmsrq(MSR_CORE_PERF_GLOBAL_CTRL, counters);
}

bool tinkey_has_doitm(void)
{
	u64 value;

	/* A hypervisor may pass the capability on without the register. */
	return boot_cpu_has(X86_FEATURE_ARCH_CAPABILITIES) &&
	       (read_or_zero(MSR_IA32_ARCH_CAPABILITIES) & ARCH_CAP_HAS_DOITM) &&
	       !rdmsrq_safe(MSR_MISC_CONTROL, &value);
}

bool tinkey_doitm(void)
{
	return read_or_zero(MSR_MISC_CONTROL) & MISC_CONTROL_DOITM;
}

void tinkey_set_doitm(bool on)
{
	u64 others = read_or_zero(MSR_MISC_CONTROL) & ~MISC_CONTROL_DOITM;

	wrmsrq_safe(MSR_MISC_CONTROL, others | (on ? MISC_CONTROL_DOITM : 0));
}
