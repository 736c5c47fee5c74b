// SPDX-License-Identifier: MIT OR GPL-2.0
/* Tells the module of a suspend, a resume, a reboot and a panic. */
#include <linux/notifier.h>
#include <linux/panic_notifier.h>
#include <linux/reboot.h>
#include <linux/suspend.h>

#include "shims.h"

static int pm_event(struct notifier_block *block, unsigned long event, void *data)
{
	switch (event) {
	case PM_SUSPEND_PREPARE:
	case PM_HIBERNATION_PREPARE:
	case PM_RESTORE_PREPARE:
		tinkey_on_power_down();
		break;
	case PM_POST_SUSPEND:
	case PM_POST_HIBERNATION:
	case PM_POST_RESTORE:
		tinkey_on_resume();
		break;
	}
	return NOTIFY_DONE;
}

static int reboot_event(struct notifier_block *block, unsigned long event, void *data)
{
	tinkey_on_power_down();
	return NOTIFY_DONE;
}

static int panic_event(struct notifier_block *block, unsigned long event, void *data)
{
	tinkey_on_panic();
	return NOTIFY_DONE;
}

/* Another notifier may hang or never return, so each of these comes first in its chain. */
static struct notifier_block pm_block = { .notifier_call = pm_event, .priority = INT_MAX };
static struct notifier_block reboot_block = { .notifier_call = reboot_event, .priority = INT_MAX };
static struct notifier_block panic_block = { .notifier_call = panic_event, .priority = INT_MAX };

int tinkey_power_register(void)
{
	/* These calls fail only for a block that is already in its chain. */
	register_pm_notifier(&pm_block);
	register_reboot_notifier(&reboot_block);
	atomic_notifier_chain_register(&panic_notifier_list, &panic_block);
	return 0;
}

void tinkey_power_unregister(void)
{
	atomic_notifier_chain_unregister(&panic_notifier_list, &panic_block);
	unregister_reboot_notifier(&reboot_block);
	unregister_pm_notifier(&pm_block);
}
