/* SPDX-License-Identifier: MIT OR GPL-2.0 */
#include <linux/linkage.h>

#define OTHERS rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15

/* Fills every general register with DR0, a secret that the test knows. Runs at any address. */
.macro EXPOSE
	mov	%dr0, %rax
.irp reg, OTHERS
	mov	%rax, %\reg
.endr
.endm

/* The same for a vector and an MMX register. The FPU must be claimed. */
.macro EXPOSE_VECTORS
	vmovq	%rax, %xmm15
	movq	%rax, %mm7
.endm

.macro ANNOUNCE
	movb	$1, hazard_exposed
.endm

.section .rodata
SYM_DATA_START(hazard_expose)
	EXPOSE
	EXPOSE_VECTORS
SYM_INNER_LABEL(hazard_announce, SYM_L_GLOBAL)
	ANNOUNCE
SYM_DATA_END_LABEL(hazard_expose, SYM_L_GLOBAL, hazard_expose_end)

.text
/* void hazard_decoy(void): stays exposed until it is released, in code that tinkey does not know. */
SYM_FUNC_START(hazard_decoy)
.irp reg, rbx, rbp, r12, r13, r14, r15
	push	%\reg
.endr
	EXPOSE
	EXPOSE_VECTORS
	ANNOUNCE
1:	cmpb	$0, hazard_exposed(%rip)
	jne	1b
	vzeroall
	pxor	%mm7, %mm7
	emms
.irp reg, rax, OTHERS
	xor	%\reg, %\reg
.endr
.irp reg, r15, r14, r13, r12, rbp, rbx
	pop	%\reg
.endr
	RET
SYM_FUNC_END(hazard_decoy)

/* void hazard_faulty_decoy(void): oopses while exposed. */
SYM_FUNC_START(hazard_faulty_decoy)
	EXPOSE
	ud2
SYM_FUNC_END(hazard_faulty_decoy)
