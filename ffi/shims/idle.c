// SPDX-License-Identifier: MIT OR GPL-2.0
/* Limits how deeply the CPUs may sleep. */
#include <linux/pm_qos.h>
#include <linux/slab.h>
#include <asm/processor.h>

#include "shims.h"

bool tinkey_has_cc6(void)
{
	return boot_cpu_data.x86_vendor == X86_VENDOR_AMD ||
	       boot_cpu_data.x86_vendor == X86_VENDOR_HYGON;
}

struct pm_qos_request *tinkey_latency_request(int microseconds)
{
	struct pm_qos_request *request = kzalloc(sizeof(*request), GFP_KERNEL);

	if (request)
		cpu_latency_qos_add_request(request, microseconds);
	return request;
}

void tinkey_latency_release(struct pm_qos_request *request)
{
	cpu_latency_qos_remove_request(request);
	kfree(request);
}
