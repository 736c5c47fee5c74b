// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * For the test guest only: brings about what tinkey defends against, at a known moment.
 *
 * The victim runs on CPU 0, and a thread on CPU 1 strikes it. Write a number to a file in
 * /sys/kernel/debug/hazards:
 *
 *   slice, offsets  the addresses of tinkey_slice and tinkey_slice_offsets, or of a like pair
 *   plant           overwrites the writer's DR0-DR3 with words made from the number
 *   strike          chooses how to strike: enum strike
 *   stall           holds that many slices, with DR0 in every register, until each is struck
 *   fault           makes the next slice oops, with DR0 in every register
 *   decoy           the control of stall (0) or of fault (1), outside tinkey's assembly
 *   drizzle         while 1, sends NMIs at random points of slices that are not tampered with
 *   litter          while 1, sets every bit of ZMM16-31 and k0-k7 as a slice is called
 *   spill           while 1, each NMI copies ZMM0-31 to RAM, as a careless handler might
 *   kprobe          fails unless a kprobe can be put at that address
 *
 * `nested` counts the NMIs that did arrive inside another, and `seconds` those that came back to
 * back. `xmm15` and `mm7` are what the last handler of the latest strike found in those registers.
 */
#include <linux/debugfs.h>
#include <linux/delay.h>
#include <linux/kprobes.h>
#include <linux/kthread.h>
#include <linux/module.h>
#include <linux/prandom.h>
#include <linux/sysrq.h>
#include <linux/vmalloc.h>
#include <asm/apic.h>
#include <asm/debugreg.h>
#include <asm/fpu/api.h>
#include <asm/nmi.h>
#include <asm/sync_core.h>
#include <asm/unwind.h>

enum strike {
	STRIKE_NMI,
	STRIKE_NESTED_NMI,
	STRIKE_WARN,
	STRIKE_SYSRQ_L,
	STRIKE_TWO_NMIS,
	STRIKE_UNKNOWN_NMI,
	STRIKE_TRACE,
};

extern const u8 hazard_expose[], hazard_announce[], hazard_expose_end[];
void hazard_decoy(void);
void hazard_faulty_decoy(void);
bool hazard_exposed;

static u64 slice, offsets, strike, nested, seconds, xmm15, mm7;
static u64 stalls_left;
static bool striking, drizzling, littering, spilling;
static bool awaits_second, is_peeking, is_tracing, exposes_vectors;
static unsigned int slices;

/* A writable alias of the start of the slice's secret part, and what belongs there. */
static u8 *patch;
static u8 original[64];

static void send_nmi(void)
{
	preempt_disable();
	__apic_send_IPI_mask(cpumask_of(0), NMI_VECTOR);
	preempt_enable();
}

static void nest_an_nmi(struct pt_regs *regs)
{
	unsigned long *iret_ip = (unsigned long *)(regs + 1);

	iret_to_self(); /* Lets NMIs in again. */
	send_nmi();
	while (READ_ONCE(*iret_ip) == regs->ip)
		cpu_relax();
	nested++;
}

#define ZMM_LOW "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define ZMM_HIGH "16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"

static void spill_vectors(void)
{
	static u8 vectors[32][64];

	asm volatile(".irp n," ZMM_LOW "," ZMM_HIGH "\n"
		     "vmovdqu64 %%zmm\\n, 64 * \\n(%0)\n"
		     ".endr"
		     : : "r"(vectors) : "memory");
}

/* Walks the stack from `regs`, or from here if that is null, and logs the last function. */
static void trace_from(struct pt_regs *regs)
{
	unsigned long last = regs ? regs->ip : 0;
	struct unwind_state state;

	for (unwind_start(&state, current, regs, NULL); !unwind_done(&state); unwind_next_frame(&state))
		last = unwind_get_return_address(&state) ?: last;
	pr_info("hazards: the trace ends in %pS\n", (void *)last);
}

/* Walks as perf does for a call chain, which QEMU has no counters for, and then as a WARN does. */
static void take_traces(struct pt_regs *regs)
{
	trace_from(regs);
	trace_from(NULL);
}

/* Runs ahead of tinkey's handler, while the frame is still unscrubbed. */
static int on_nmi(unsigned int type, struct pt_regs *regs)
{
	if (READ_ONCE(spilling))
		spill_vectors();
	if (awaits_second) {
		awaits_second = false;
		seconds++;
		return NMI_DONE;
	}
	if (!READ_ONCE(hazard_exposed))
		return NMI_HANDLED;

	WRITE_ONCE(hazard_exposed, false);
	smp_store_release(&striking, false);
	if (strike == STRIKE_NESTED_NMI)
		nest_an_nmi(regs);
	is_tracing = strike == STRIKE_TRACE;
	if (is_tracing)
		take_traces(regs);
	WARN_ON(strike == STRIKE_WARN);
	if (stalls_left && !--stalls_left)
		memcpy(patch, original, sizeof(original));
	is_peeking = strike == STRIKE_NMI && exposes_vectors;
	if (strike != STRIKE_TWO_NMIS)
		return strike == STRIKE_UNKNOWN_NMI ? NMI_DONE : NMI_HANDLED;

	/* As perf does when a second counter overflows during its handler. */
	awaits_second = true;
	send_nmi();
	return 2;
}

/* Runs after tinkey's handler, as one that samples vector registers or call chains would. */
static int peek(unsigned int type, struct pt_regs *regs)
{
	if (is_peeking)
		asm volatile("vmovq %%xmm15, %0; movq %%mm7, %1" : "=r"(xmm15), "=r"(mm7));
	if (is_tracing)
		take_traces(regs);
	is_peeking = is_tracing = false;
	return NMI_DONE;
}

static int strike_victims(void *unused)
{
	unsigned int struck = 0;
	struct rnd_state random;

	prandom_seed_state(&random, 1);
	while (!kthread_should_stop()) {
		usleep_range(300, 400);
		if (!smp_load_acquire(&striking) && READ_ONCE(hazard_exposed)) {
			smp_store_mb(striking, true);
			if (strike == STRIKE_SYSRQ_L)
				handle_sysrq('l');
			else
				send_nmi();
		} else if (READ_ONCE(drizzling) && READ_ONCE(slices) != struck) {
			fsleep(prandom_u32_state(&random) % 3000);
			struck = READ_ONCE(slices);
			/* Sparing some slices ensures progress, however slow the host is. */
			if (struck % 16)
				send_nmi();
		}
	}
	return 0;
}

static struct task_struct *striker;

static void stand_down(void)
{
	if (!striker)
		return;
	kthread_stop(striker);
	unregister_nmi_handler(NMI_LOCAL, "hazards");
	unregister_nmi_handler(NMI_LOCAL, "peek");
	striker = NULL;
}

/* Registers anew, to get ahead of a tinkey that was loaded since. */
static int stand_by(void)
{
	struct task_struct *thread;

	stand_down();
	hazard_exposed = false;
	thread = kthread_run_on_cpu(strike_victims, NULL, 1, "hazards/%u");
	if (IS_ERR(thread))
		return PTR_ERR(thread);
	striker = thread;
	return register_nmi_handler(NMI_LOCAL, on_nmi, NMI_FLAG_FIRST, "hazards") ?:
	       register_nmi_handler(NMI_LOCAL, peek, 0, "peek");
}

static void unmap_patch(void)
{
	vunmap(PTR_ALIGN_DOWN(patch, PAGE_SIZE));
	patch = NULL;
}

/*
 * Overwrites the start of the routine's secret part with hazard_expose and a two-byte instruction.
 * A routine that is too short for that gets hazard_announce.
 */
static int patch_slice(const char *last)
{
	const u32 *bounds = (u32 *)offsets;
	struct page *pages[2];
	u8 *begin, *alias;
	const u8 *code;
	size_t length;

	if (!slice || !offsets)
		return -EINVAL;
	code = bounds[1] - bounds[0] < sizeof(original) ? hazard_announce : hazard_expose;
	exposes_vectors = code == hazard_expose;
	length = hazard_expose_end - code;
	begin = (u8 *)slice + bounds[0];
	pages[0] = vmalloc_to_page(begin);
	pages[1] = vmalloc_to_page(begin + PAGE_SIZE);
	alias = vmap(pages, ARRAY_SIZE(pages), VM_MAP, PAGE_KERNEL);
	if (!alias)
		return -ENOMEM;
	unmap_patch();
	patch = alias + offset_in_page(begin);
	memcpy(original, patch, sizeof(original));
	memcpy(patch, code, length);
	memcpy(patch + length, last, 2);
	return 0;
}

static int plant(void *unused, u64 seed)
{
	for (int n = 0; n < HBP_NUM; n++)
		set_debugreg((seed + n) * 0x9e3779b97f4a7c15, n);
	return 0;
}

static int stall(void *unused, u64 count)
{
	stalls_left = count;
	return stand_by() ?: patch_slice("\xeb\xfe"); /* jmp . */
}

static int fault(void *unused, u64 ignored)
{
	stand_down();
	return patch_slice("\x0f\x0b"); /* ud2 */
}

static int decoy(void *unused, u64 faulty)
{
	int error;

	if (faulty) {
		stand_down();
		hazard_faulty_decoy();
	}
	error = stand_by();
	if (error)
		return error;
	exposes_vectors = true;
	kernel_fpu_begin();
	local_irq_disable();
	hazard_decoy();
	local_irq_enable();
	kernel_fpu_end();
	return 0;
}

static int on_slice(struct kprobe *probe, struct pt_regs *regs)
{
	WRITE_ONCE(slices, slices + 1);
	/* The caller of a slice owns the FPU, and keeps nothing in these registers. */
	if (READ_ONCE(littering))
		asm volatile(".irp n," ZMM_HIGH "\n"
			     "vpternlogd $0xff, %zmm\\n, %zmm\\n, %zmm\\n\n"
			     ".endr\n"
			     ".irp n,0,1,2,3,4,5,6,7\n"
			     "kxnorq %k\\n, %k\\n, %k\\n\n"
			     ".endr");
	return 0;
}

/* Drizzle and litter share a probe. A slice takes none, but is preceded by a call of this function. */
static int update_probe(void)
{
	static struct kprobe probe;
	static bool probing;
	int error = 0;

	if (probing == (drizzling || littering))
		return 0;
	if (probing) {
		unregister_kprobe(&probe);
	} else {
		probe = (struct kprobe){ .symbol_name = "tinkey_pebs_is_enabled", .pre_handler = on_slice };
		error = register_kprobe(&probe);
	}
	probing = !probing && !error;
	return error;
}

static int drizzle(void *unused, u64 on)
{
	int error = on ? stand_by() : 0;

	WRITE_ONCE(drizzling, on && !error);
	return error ?: update_probe();
}

static int litter(void *unused, u64 on)
{
	WRITE_ONCE(littering, on);
	return update_probe();
}

static int try_kprobe(void *unused, u64 address)
{
	struct kprobe probe = { .addr = (void *)address, .flags = KPROBE_FLAG_DISABLED };
	int error = register_kprobe(&probe);

	if (!error)
		unregister_kprobe(&probe);
	return error;
}

DEFINE_DEBUGFS_ATTRIBUTE(kprobe_fops, NULL, try_kprobe, "%llu");
DEFINE_DEBUGFS_ATTRIBUTE(plant_fops, NULL, plant, "%llu");
DEFINE_DEBUGFS_ATTRIBUTE(stall_fops, NULL, stall, "%llu");
DEFINE_DEBUGFS_ATTRIBUTE(fault_fops, NULL, fault, "%llu");
DEFINE_DEBUGFS_ATTRIBUTE(decoy_fops, NULL, decoy, "%llu");
DEFINE_DEBUGFS_ATTRIBUTE(drizzle_fops, NULL, drizzle, "%llu");
DEFINE_DEBUGFS_ATTRIBUTE(litter_fops, NULL, litter, "%llu");

/* There is no exit function: the module stays until the guest ends. */
static int __init hazards_init(void)
{
	struct dentry *dir = debugfs_create_dir("hazards", NULL);

	debugfs_create_x64("slice", 0200, dir, &slice);
	debugfs_create_x64("offsets", 0200, dir, &offsets);
	debugfs_create_u64("strike", 0200, dir, &strike);
	debugfs_create_u64("nested", 0400, dir, &nested);
	debugfs_create_u64("seconds", 0400, dir, &seconds);
	debugfs_create_u64("xmm15", 0400, dir, &xmm15);
	debugfs_create_u64("mm7", 0400, dir, &mm7);
	debugfs_create_file_unsafe("kprobe", 0200, dir, NULL, &kprobe_fops);
	debugfs_create_file_unsafe("plant", 0200, dir, NULL, &plant_fops);
	debugfs_create_file_unsafe("stall", 0200, dir, NULL, &stall_fops);
	debugfs_create_file_unsafe("fault", 0200, dir, NULL, &fault_fops);
	debugfs_create_file_unsafe("decoy", 0200, dir, NULL, &decoy_fops);
	debugfs_create_file_unsafe("drizzle", 0200, dir, NULL, &drizzle_fops);
	debugfs_create_file_unsafe("litter", 0200, dir, NULL, &litter_fops);
	debugfs_create_bool("spill", 0200, dir, &spilling);
	return 0;
}
module_init(hazards_init);

MODULE_DESCRIPTION("Hazards for tinkey's custody tests");
MODULE_LICENSE("Dual MIT/GPL");
