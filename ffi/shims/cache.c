// SPDX-License-Identifier: MIT OR GPL-2.0
/* Asks about and controls the caches, for the tsx and copker backends. */
#include <linux/mm.h>
#include <linux/sched/smt.h>
#include <linux/sizes.h>
#include <linux/stop_machine.h>
#include <asm/cpufeature.h>
#include <asm/msr.h>
#include <asm/mtrr.h>
#include <asm/smp.h>
#include <asm/special_insns.h>

#include "shims.h"

#define AMD_SYSCFG_HIGH_MEMORY_WB	(BIT_ULL(21) | BIT_ULL(22))

bool tinkey_has_rtm(void)
{
	return boot_cpu_has(X86_FEATURE_RTM);
}

bool tinkey_has_taa(void)
{
	return boot_cpu_has_bug(X86_BUG_TAA);
}

bool tinkey_has_hypervisor(void)
{
	return boot_cpu_has(X86_FEATURE_HYPERVISOR);
}

bool tinkey_smt_active(void)
{
	return sched_smt_active();
}

u32 tinkey_cache_set(unsigned int cpu)
{
	return per_cpu_llc_id(cpu);
}

bool tinkey_no_fill(void)
{
	return native_read_cr0() & X86_CR0_CD;
}

void tinkey_set_no_fill(bool on)
{
	native_write_cr0((native_read_cr0() & ~X86_CR0_CD) | (on ? X86_CR0_CD : 0));
}

void tinkey_stop_machine(int (*function)(void *), void *data)
{
	/* With the mask of online CPUs it fails only if the function does. */
	stop_machine(function, data, cpu_online_mask);
}

static u64 msr(u32 number)
{
	u64 value;

	rdmsrq(number, value);
	return value;
}

/* AMD's CPUs have a default type of their own for the RAM above 4 GiB. */
static bool amd_high_memory(phys_addr_t address)
{
	if (boot_cpu_data.x86_vendor != X86_VENDOR_AMD &&
	    boot_cpu_data.x86_vendor != X86_VENDOR_HYGON)
		return false;
	return address >= SZ_4G &&
	       (msr(MSR_AMD64_SYSCFG) & AMD_SYSCFG_HIGH_MEMORY_WB) == AMD_SYSCFG_HIGH_MEMORY_WB;
}

/*
 * The memory type range registers (MTRRs) say how each range of physical memory is cached. The
 * kernel does not export its own look-up, so this reads them.
 */
static bool mtrrs_say_write_back(phys_addr_t address)
{
	bool matched = false;
	u64 fallback;

	/* Other registers govern the first MiB. They are not read, so the answer there is no. */
	if (!boot_cpu_has(X86_FEATURE_MTRR) || address < SZ_1M)
		return false;
	fallback = msr(MSR_MTRRdefType);
	if (!(fallback & MTRR_DEF_TYPE_E))
		return false;

	for (int i = (msr(MSR_MTRRcap) & MTRR_CAP_VCNT) - 1; i >= 0; i--) {
		u64 base = msr(MTRRphysBase_MSR(i)), mask = msr(MTRRphysMask_MSR(i));

		if (!(mask & MTRR_PHYSMASK_V) || (address ^ base) & mask & PAGE_MASK)
			continue;
		if ((base & MTRR_PHYSBASE_TYPE) != MTRR_TYPE_WRBACK)
			return false;
		matched = true;
	}
	return matched || (fallback & MTRR_DEF_TYPE_TYPE) == MTRR_TYPE_WRBACK ||
	       amd_high_memory(address);
}

bool tinkey_page_is_write_back(const void *address)
{
	unsigned int level;
	pte_t *entry = lookup_address((unsigned long)address, &level);
	pteval_t pat = level == PG_LEVEL_4K ? _PAGE_PAT : _PAGE_PAT_LARGE;

	/* With these bits clear the page has the first type in the PAT, which is write-back. */
	return entry && !(pte_val(*entry) & (_PAGE_PWT | _PAGE_PCD | pat)) &&
	       mtrrs_say_write_back(__pa(address));
}
