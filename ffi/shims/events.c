// SPDX-License-Identifier: MIT OR GPL-2.0
#include <linux/cpuhotplug.h>
#include <linux/notifier.h>
#include <linux/panic_notifier.h>
#include <linux/reboot.h>
#include <linux/suspend.h>

#include "shims.h"

static int cpu_leaving(unsigned int cpu)
{
	tinkey_on_cpu_leaving();
	return 0;
}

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

/* First in each chain, since another notifier may hang or never return. */
static struct notifier_block pm_block = { .notifier_call = pm_event, .priority = INT_MAX };
static struct notifier_block reboot_block = { .notifier_call = reboot_event, .priority = INT_MAX };
static struct notifier_block panic_block = { .notifier_call = panic_event, .priority = INT_MAX };
static int hotplug_state;

int tinkey_events_register(void)
{
	hotplug_state = cpuhp_setup_state_nocalls(CPUHP_AP_ONLINE_DYN, "misc/tinkey:online",
						  NULL, cpu_leaving);
	if (hotplug_state < 0)
		return hotplug_state;

	/* These fail only for a block that is already in its chain. */
	register_pm_notifier(&pm_block);
	register_reboot_notifier(&reboot_block);
	atomic_notifier_chain_register(&panic_notifier_list, &panic_block);
	return 0;
}

void tinkey_events_unregister(void)
{
	atomic_notifier_chain_unregister(&panic_notifier_list, &panic_block);
	unregister_reboot_notifier(&reboot_block);
	unregister_pm_notifier(&pm_block);
	cpuhp_remove_state_nocalls(hotplug_state);
}
