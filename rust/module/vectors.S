/* SPDX-License-Identifier: MIT OR GPL-2.0 */

#include <linux/linkage.h>

.section .kprobes.text, "ax"

/*
 * void tinkey_clear_vectors(bool avx512)
 *
 * Zeroes the vector and MMX registers, and with `avx512` also ZMM16-31 and the mask registers.
 */
SYM_FUNC_START(tinkey_clear_vectors)
	vzeroall
.irp n, 0, 1, 2, 3, 4, 5, 6, 7
	pxor	%mm\n, %mm\n
.endr
	emms
	test	%dil, %dil
	jz	.Ldone
.irp n, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
	vpxorq	%xmm\n, %xmm\n, %xmm\n
.endr
.irp n, 0, 1, 2, 3, 4, 5, 6, 7
	kxorw	%k\n, %k\n, %k\n
.endr
.Ldone:
	RET
SYM_FUNC_END(tinkey_clear_vectors)
