/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * Rust cannot reach the kernel's macros, inline functions and static objects, so these shims do.
 * rust/module/shims.rs declares and describes the same functions.
 */
#ifndef TINKEY_SHIMS_H
#define TINKEY_SHIMS_H

#include <linux/types.h>

struct perf_event;
struct pm_qos_request;
struct pt_regs;

#define TINKEY_FINGERPRINT_SIZE 16

struct tinkey_event {
	const char *op;
	size_t op_len;
	const char *reason;
	size_t reason_len;
	const u8 *fingerprint;
	int error;
};

/* audit.c */
bool tinkey_audit_enabled(void);
void tinkey_record(const struct tinkey_event *event, bool to_audit, u32 suppressed);

/* breakpoint.c */
struct perf_event *tinkey_breakpoint_reserve(unsigned int cpu);
void tinkey_breakpoint_release(struct perf_event *event);
int tinkey_breakpoint_user(int from);

/* cache.c */
bool tinkey_has_rtm(void);
bool tinkey_has_taa(void);
bool tinkey_has_hypervisor(void);
bool tinkey_smt_active(void);
u32 tinkey_cache_set(unsigned int cpu);
bool tinkey_no_fill(void);
void tinkey_set_no_fill(bool on);
void tinkey_stop_machine(int (*function)(void *), void *data);
bool tinkey_page_is_write_back(const void *address);

/* compat.c */
void tinkey_interrupts_disable(void);
void tinkey_interrupts_enable(void);

/* cpu.c */
const char *tinkey_missing_cpu_feature(void);
bool tinkey_cpu_has_rdrand(void);
bool tinkey_cpu_has_sha(void);
bool tinkey_cpu_has_vaes(void);
bool tinkey_cpu_has_avx512(void);
bool tinkey_cpu_possible(unsigned int cpu);
bool tinkey_cpu_online(unsigned int cpu);
u64 *tinkey_cpu_generation(unsigned int cpu);
void *tinkey_cpu_custody(unsigned int cpu);
void **tinkey_cpu_spare(unsigned int cpu);
u64 *tinkey_cpu_variables(unsigned int cpu);
void tinkey_on_cpu(unsigned int cpu, void (*function)(void *), void *data);
void tinkey_on_each_cpu(void (*function)(void *), void *data);
void tinkey_work_on_cpu(unsigned int cpu, long (*function)(void *), void *data);
void tinkey_work_beside(unsigned int cpu, long (*there)(void *), void *there_data,
			long (*here)(void *), void *here_data);
void tinkey_preempt_disable(void);
void tinkey_preempt_enable(void);
void tinkey_fpu_begin(void);

/* hash.c */
void tinkey_fingerprint(u8 algorithm, const u8 *number, size_t len, u8 *out);
void tinkey_digest(u8 hash, const u8 *first, size_t first_len, const u8 *second, size_t second_len,
		   u8 *out);

/* hotplug.c */
int tinkey_hotplug_register(void);
void tinkey_hotplug_unregister(void);

/* idle.c */
bool tinkey_has_cc6(void);
struct pm_qos_request *tinkey_latency_request(int microseconds);
void tinkey_latency_release(struct pm_qos_request *request);

/* kprobe.c */
int tinkey_kprobe_register(void);
void tinkey_kprobe_unregister(void);
bool tinkey_kprobe_armed(void);

/* memory.c */
void *tinkey_caller_alloc(size_t size);
void tinkey_caller_free(void *memory, size_t size);
size_t tinkey_footprint(size_t size);
u64 tinkey_caller_account(void);
bool tinkey_caller_is_admin(void);
size_t tinkey_total_ram(void);
bool tinkey_wait_until_at_most(size_t *value, size_t limit);
void tinkey_wake_waiters(size_t *value);

/* msr.c */
bool tinkey_has_architectural_pebs(void);
bool tinkey_pebs_is_enabled(void);
u64 tinkey_running_counters(void);
void tinkey_run_counters(u64 counters);
bool tinkey_has_doitm(void);
bool tinkey_doitm(void);
void tinkey_set_doitm(bool on);

/* nmi.c */
int tinkey_nmi_register(void);
void tinkey_nmi_unregister(void);
void tinkey_nmi_send(unsigned int cpu);
bool tinkey_fred_enabled(void);

/* power.c */
int tinkey_power_register(void);
void tinkey_power_unregister(void);

/* task.c */
bool tinkey_caller_is_user(u32 id);
bool tinkey_caller_is_in_group(u32 id);
s64 tinkey_real_seconds(void);
u64 tinkey_uptime_seconds(void);
void tinkey_synchronize_rcu(void);
bool tinkey_fatal_signal_pending(void);
void tinkey_cond_resched(void);
void *tinkey_stack_limit(void);

/* timer.c */
int tinkey_timer_register(void);
void tinkey_timer_unregister(void);
void tinkey_timer_start(unsigned int milliseconds);

/* The callbacks, which are defined in Rust. */
void tinkey_on_cpu_leaving(void);
void tinkey_on_power_down(void);
void tinkey_on_resume(void);
void tinkey_on_panic(void);
void tinkey_on_timer(void);
bool tinkey_on_nmi(struct pt_regs *regs);
void tinkey_after_nmi(void);
bool tinkey_on_show_regs(const struct pt_regs *regs, struct pt_regs *censored);
bool tinkey_on_unwind(const struct pt_regs *regs);

#endif
