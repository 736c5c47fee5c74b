// SPDX-License-Identifier: MIT OR GPL-2.0
/* Tells the module of a CPU that is about to go offline, on that CPU. */
#include <linux/cpuhotplug.h>

#include "shims.h"

static int state;

static int cpu_leaving(unsigned int cpu)
{
	tinkey_on_cpu_leaving();
	return 0;
}

int tinkey_hotplug_register(void)
{
	state = cpuhp_setup_state_nocalls(CPUHP_AP_ONLINE_DYN, "misc/tinkey:online", NULL,
					  cpu_leaving);
	return state < 0 ? state : 0;
}

void tinkey_hotplug_unregister(void)
{
	cpuhp_remove_state_nocalls(state);
}
