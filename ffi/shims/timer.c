// SPDX-License-Identifier: MIT OR GPL-2.0
/* Calls the module from a worker thread, some time after it has asked. */
#include <linux/jiffies.h>
#include <linux/workqueue.h>

#include "shims.h"

static void fire(struct work_struct *work)
{
	tinkey_on_timer();
}

static DECLARE_DELAYED_WORK(timer, fire);

int tinkey_timer_register(void)
{
	return 0;
}

/* From here on, tinkey_timer_start does nothing. */
void tinkey_timer_unregister(void)
{
	disable_delayed_work_sync(&timer);
}

void tinkey_timer_start(unsigned int milliseconds)
{
	queue_delayed_work(system_dfl_wq, &timer, msecs_to_jiffies(milliseconds));
}
