/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* The only code that writes DR0-DR3. */

#include <linux/cfi_types.h>
#include <linux/linkage.h>

.text

/*
 * bool tinkey_debugreg_load(const u8 key[32], const u8 pad[32])
 *
 * DRn = word n of key XOR word n of pad. Secret: rax, one word at a time. Writes no memory but
 * its saved registers. It keeps the NMI contract of tinkey_slice, and returns false if an NMI
 * abandoned it, with only some of the words in place.
 */
SYM_TYPED_FUNC_START(tinkey_debugreg_load)
.irp reg, rbx, rbp, r12, r13, r14, r15
	push	%\reg
.endr
.Lbegin:
.irp n, 0, 1, 2, 3
	mov	8 * \n(%rsi), %rax
	xor	8 * \n(%rdi), %rax
	mov	%rax, %dr\n
.endr
	mov	$1, %eax
	test	%eax, %eax		/* The flags came from a secret. */
.Labort:				/* The NMI handler has zeroed rax. */
.Lend:
.irp reg, r15, r14, r13, r12, rbp, rbx
	pop	%\reg
.endr
	RET
SYM_FUNC_END(tinkey_debugreg_load)

/* void tinkey_debugreg_clear(void) */
SYM_FUNC_START(tinkey_debugreg_clear)
	xor	%eax, %eax
.irp n, 0, 1, 2, 3
	mov	%rax, %dr\n
.endr
	RET
SYM_FUNC_END(tinkey_debugreg_clear)

.section .rodata
.balign 4
SYM_DATA_START(tinkey_debugreg_load_offsets)
.irp label, .Lbegin, .Labort, .Lend
	.long	\label - tinkey_debugreg_load
.endr
SYM_DATA_END(tinkey_debugreg_load_offsets)
