/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * The only code that writes DR0-DR3, but for the routine of tinkey_slice that seeds a key. The leak
 * checker emulates both functions as they stand in the built module: see docs/leakcheck.md.
 */

#include <linux/cfi_types.h>
#include <linux/linkage.h>

/* The kernel allows no kprobe in this section. One would save the registers on the stack. */
.section .kprobes.text, "ax"

/*
 * bool tinkey_debugreg_load(const u8 key[32], const u8 pad[32])
 *
 * Sets DRn to word n of the key XOR word n of the pad. The pad is read first, so the bare key is
 * never in a register. The only secrets are one such word at a time in rax, and the flags that the
 * XOR sets. The function writes no memory, except to save its caller's registers.
 *
 * An NMI saves the registers on a stack, which is in RAM. So if one strikes from .Lbegin up to
 * .Lend, the module's handler zeroes the saved flags and every saved general register but rsp, and
 * resumes at .Labort. The function then returns false, and only some of the words may be in place.
 */
SYM_TYPED_FUNC_START(tinkey_debugreg_load)
	/* This code does not use these registers, but the NMI handler would zero them. */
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
	/*
	 * The flags came from a secret. A comparison overwrites all six, whereas TEST would leave
	 * the auxiliary carry undefined.
	 */
	cmp	%eax, %eax
	/* After an NMI the answer is false, because the handler has zeroed rax. */
.Labort:
.Lend:
.irp reg, r15, r14, r13, r12, rbp, rbx
	pop	%\reg
.endr
	RET
SYM_FUNC_END(tinkey_debugreg_load)

/*
 * void tinkey_debugreg_clear(void)
 *
 * Sets DR0-DR3 to zero. It reads no secret, so an NMI may interrupt it like any other code.
 */
SYM_FUNC_START(tinkey_debugreg_clear)
	xor	%eax, %eax
.irp n, 0, 1, 2, 3
	mov	%rax, %dr\n
.endr
	RET
SYM_FUNC_END(tinkey_debugreg_clear)

/* The NMI handler finds the three labels here, as distances from the start of the function. */
.section .rodata
.balign 4
SYM_DATA_START(tinkey_debugreg_load_offsets)
.irp label, .Lbegin, .Labort, .Lend
	.long	\label - tinkey_debugreg_load
.endr
SYM_DATA_END(tinkey_debugreg_load_offsets)
