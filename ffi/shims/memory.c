// SPDX-License-Identifier: MIT OR GPL-2.0
/* Allocates memory at the caller's expense, and lets a caller wait for its turn. */
#include <linux/capability.h>
#include <linux/cred.h>
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/user_namespace.h>
#include <linux/wait_bit.h>

#include "shims.h"

size_t tinkey_footprint(size_t size)
{
	return PAGE_ALIGN(kmalloc_size_roundup(size));
}

/* This is what makes ps and the OOM killer see the memory as the caller's. */
static void count_as_resident(size_t size, long sign)
{
	long pages = tinkey_footprint(size) >> PAGE_SHIFT;

	if (current->mm)
		percpu_counter_add(&current->mm->rss_stat[MM_ANONPAGES], sign * pages);
}

void *tinkey_caller_alloc(size_t size)
{
	void *memory;

	/*
	 * With __GFP_RETRY_MAYFAIL, a lack of memory fails this call and kills no process. But another
	 * task may run out while this one holds a part, and the OOM killer must then see whose it is.
	 */
	count_as_resident(size, 1);
	memory = kvzalloc(size, GFP_KERNEL_ACCOUNT | __GFP_RETRY_MAYFAIL | __GFP_NOWARN);
	if (!memory)
		count_as_resident(size, -1);
	return memory;
}

void tinkey_caller_free(void *memory, size_t size)
{
	count_as_resident(size, -1);
	kvfree(memory);
}

/*
 * A task can have many identifiers in a user namespace. So it counts as the owner of the outermost
 * one that root did not make. If root made them all, the outermost has an account of its own.
 */
u64 tinkey_caller_account(void)
{
	u64 account = from_kuid(&init_user_ns, current_uid());
	bool has_owner = false;

	for (struct user_namespace *ns = current_user_ns(); ns->parent; ns = ns->parent) {
		if (!uid_eq(ns->owner, GLOBAL_ROOT_UID)) {
			account = from_kuid(&init_user_ns, ns->owner);
			has_owner = true;
		} else if (!has_owner) {
			account = BIT_ULL(32) | ns->ns.inum;
		}
	}
	return account;
}

bool tinkey_caller_is_admin(void)
{
	return ns_capable_noaudit(&init_user_ns, CAP_SYS_ADMIN);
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
