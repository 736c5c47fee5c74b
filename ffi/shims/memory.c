// SPDX-License-Identifier: MIT OR GPL-2.0
/* Allocates memory at the caller's expense, and lets a caller wait for its turn. */
#include <linux/cred.h>
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/user_namespace.h>
#include <linux/wait_bit.h>

#include "shims.h"

/* This is what makes ps and the OOM killer see the memory as the caller's. */
static void count_as_resident(size_t size, long sign)
{
	if (current->mm)
		percpu_counter_add(&current->mm->rss_stat[MM_ANONPAGES], sign * (long)PFN_UP(size));
}

void *tinkey_caller_alloc(size_t size)
{
	/* With __GFP_RETRY_MAYFAIL, a lack of memory fails this call and kills no process. */
	void *memory = kvzalloc(size, GFP_KERNEL_ACCOUNT | __GFP_RETRY_MAYFAIL | __GFP_NOWARN);

	if (memory)
		count_as_resident(size, 1);
	return memory;
}

void tinkey_caller_free(void *memory, size_t size)
{
	count_as_resident(size, -1);
	kvfree(memory);
}

u32 tinkey_caller_user(void)
{
	struct user_namespace *ns = current_user_ns();
	kuid_t user = current_uid();

	/* A user can have many identifiers in a namespace, but the outermost one has one owner. */
	for (; ns->parent; ns = ns->parent) {
		if (!uid_eq(ns->owner, GLOBAL_ROOT_UID))
			user = ns->owner;
	}
	return from_kuid(&init_user_ns, user);
}

size_t tinkey_total_ram(void)
{
	return totalram_pages() << PAGE_SHIFT;
}

bool tinkey_wait_until_at_most(size_t *value, size_t limit)
{
	return !wait_var_event_killable(value, READ_ONCE(*value) <= limit);
}

void tinkey_wake_waiters(size_t *value)
{
	/* The waiters must see the new value, or else this must see them. */
	smp_mb();
	wake_up_var(value);
}
