// SPDX-License-Identifier: MIT OR GPL-2.0
/* Reaches the CPUs' features and per-CPU variables, and runs functions on other CPUs. */
#include <linux/cpumask.h>
#include <linux/percpu.h>
#include <linux/preempt.h>
#include <linux/smp.h>
#include <linux/workqueue.h>
#include <asm/cpufeature.h>
#include <asm/fpu/api.h>

#include "shims.h"

static DEFINE_PER_CPU(u64, generation);
static DEFINE_PER_CPU(u64, custody[6]);
static DEFINE_PER_CPU(void *, spare);
static DEFINE_PER_CPU(u64, variables[4]);

/* Intel promises that vector multiplications take constant time only with these bits. */
#define MXCSR_CONSTANT_TIME 0x1fbf

const char *tinkey_missing_cpu_feature(void)
{
	if (!boot_cpu_has(X86_FEATURE_AES))
		return "AES-NI";
	if (!boot_cpu_has(X86_FEATURE_PCLMULQDQ))
		return "PCLMULQDQ";
	if (!boot_cpu_has(X86_FEATURE_AVX2) ||
	    !cpu_has_xfeatures(XFEATURE_MASK_SSE | XFEATURE_MASK_YMM, NULL))
		return "AVX2";
	if (!boot_cpu_has(X86_FEATURE_BMI2))
		return "BMI2";
	if (!boot_cpu_has(X86_FEATURE_ADX))
		return "ADX";
	return NULL;
}

bool tinkey_cpu_has_rdrand(void)
{
	return boot_cpu_has(X86_FEATURE_RDRAND);
}

bool tinkey_cpu_has_sha(void)
{
	return boot_cpu_has(X86_FEATURE_SHA_NI);
}

bool tinkey_cpu_has_vaes(void)
{
	return boot_cpu_has(X86_FEATURE_VAES) && boot_cpu_has(X86_FEATURE_VPCLMULQDQ);
}

bool tinkey_cpu_has_avx512(void)
{
	return boot_cpu_has(X86_FEATURE_AVX512F) && boot_cpu_has(X86_FEATURE_AVX512VL) &&
	       boot_cpu_has(X86_FEATURE_AVX512DQ) && boot_cpu_has(X86_FEATURE_AVX512BW) &&
	       boot_cpu_has(X86_FEATURE_AVX512IFMA) &&
	       cpu_has_xfeatures(XFEATURE_MASK_AVX512, NULL);
}

bool tinkey_cpu_possible(unsigned int cpu)
{
	return cpu_possible(cpu);
}

bool tinkey_cpu_online(unsigned int cpu)
{
	return cpu_online(cpu);
}

u64 *tinkey_cpu_generation(unsigned int cpu)
{
	return per_cpu_ptr(&generation, cpu);
}

void *tinkey_cpu_custody(unsigned int cpu)
{
	return per_cpu_ptr(&custody[0], cpu);
}

void **tinkey_cpu_spare(unsigned int cpu)
{
	return per_cpu_ptr(&spare, cpu);
}

u64 *tinkey_cpu_variables(unsigned int cpu)
{
	return per_cpu_ptr(&variables[0], cpu);
}

void tinkey_on_cpu(unsigned int cpu, void (*function)(void *), void *data)
{
	smp_call_function_single(cpu, function, data, true);
}

void tinkey_on_each_cpu(void (*function)(void *), void *data)
{
	on_each_cpu(function, data, true);
}

void tinkey_work_on_cpu(unsigned int cpu, long (*function)(void *), void *data)
{
	work_on_cpu(cpu, function, data);
}

struct side_work {
	struct work_struct work;
	long (*function)(void *);
	void *data;
};

static void do_side_work(struct work_struct *work)
{
	struct side_work *side = container_of(work, struct side_work, work);

	side->function(side->data);
}

void tinkey_work_beside(unsigned int cpu, long (*there)(void *), void *there_data,
			long (*here)(void *), void *here_data)
{
	struct side_work side = { .function = there, .data = there_data };

	INIT_WORK_ONSTACK(&side.work, do_side_work);
	schedule_work_on(cpu, &side.work);
	here(here_data);
	flush_work(&side.work);
	destroy_work_on_stack(&side.work);
}

void tinkey_preempt_disable(void)
{
	preempt_disable();
}

void tinkey_preempt_enable(void)
{
	preempt_enable();
}

void tinkey_fpu_begin(void)
{
	static const u32 mxcsr = MXCSR_CONSTANT_TIME;

	kernel_fpu_begin_mask(KFPU_387);
	asm volatile("ldmxcsr %0; lfence" : : "m"(mxcsr));
}
