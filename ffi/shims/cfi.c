// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * Gives types to the assembly's routines, for kernels with control flow integrity (CFI).
 *
 * SYM_TYPED_FUNC_START needs a symbol with the hash of the routine's type. Clang defines that for a
 * function whose address C takes, and rustc never does.
 */
#include <linux/compiler.h>
#include <linux/types.h>

void tinkey_slice(void *workspace, const void *custody, const u64 words[4]);
bool tinkey_debugreg_load(const u8 key[32], const u8 pad[32]);

__ADDRESSABLE(tinkey_slice);
__ADDRESSABLE(tinkey_debugreg_load);
