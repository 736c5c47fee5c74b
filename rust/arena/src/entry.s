// The kernel's forms: padding before a function for call-depth tracking, and the return thunk.
.macro function name
	.balign 16
	.skip 16, 0x90
	.type \name, @function
\name:
.endm

.macro return
	jmp __x86_return_thunk
.endm

// Sets rsp to an offset in the arena that it already points into, without ever leaving it.
.macro point_stack_at offset
	or rsp, {SIZE} - 1
	xor rsp, ({SIZE} - 1) ^ (\offset)
.endm

.text

// u32 tinkey_arena_run(Arena *arena, Mode mode)
//
// Performs the arena's job on the arena's stack, wipes that stack and the registers, and stores
// the outcome. Returns COMPLETED, or the status of an aborted transaction. Uses xmm0-xmm15.
//
// Registers and stack may be secret exactly while rsp points into the arena. Then an NMI handler
// may zero the general registers and the stack, and go on at tinkey_arena_abandon.
.globl tinkey_arena_run, tinkey_arena_abandon
function tinkey_arena_run
	endbr64
.irp reg, rbx, rbp, r12, r13, r14, r15, rsi
	push \reg
.endr
	test esi, esi
	jz .Lfill
	// objtool does not know XBEGIN for a branch, so an abort comes back to the next instruction.
	mov eax, {COMPLETED}
	xbegin .Lbegun
.Lbegun:
	cmp eax, {COMPLETED}
	jne .Lreturn
	jmp .Lswitch

.Lfill:
	mov eax, {GUARD}
.Lfill_line:
	or byte ptr [rdi + rax], 0
	add eax, 64
	cmp eax, {SIZE}
	jb .Lfill_line

.Lswitch:
	lea rax, [rdi + {TOP}]
	mov [rax], rsp
	mov rsp, rax
	call {work}
tinkey_arena_abandon:
	point_stack_at {TOP}
	xor edx, edx
	mov rdi, {GUARD} - {TOP}
.Lcheck_guard:
	or rdx, [rsp + rdi]
	add rdi, 8
	cmp rdi, {STACK} - {TOP}
	jne .Lcheck_guard
	// After an overflow, or an NMI that may have cut the wipe of one short, all below goes too.
	test rdx, rdx
	jz .Lsound
	mov rax, {FAULT}
	jmp .Lwipe_all
.Lsound:
	test rax, rax
	jnz .Lwipe
.Lwipe_all:
	mov rdi, -{TOP}
.Lwipe:
.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	pxor xmm\n, xmm\n
.endr
.Lwipe_line:
.irp offset, 0, 16, 32, 48
	movdqa [rsp + rdi + \offset], xmm0
.endr
	add rdi, 64
	jnz .Lwipe_line
	mov [rsp + 8], rax
.irp reg, eax, ebx, ecx, edx, esi, ebp, r8d, r9d, r10d, r11d, r12d, r13d, r14d, r15d
	xor \reg, \reg
.endr
	pop rsp

	mov eax, {COMPLETED}
	cmp dword ptr [rsp], 0
	je .Lreturn
	xend
.Lreturn:
.irp reg, rsi, r15, r14, r13, r12, rbp, rbx
	pop \reg
.endr
	return
.size tinkey_arena_run, . - tinkey_arena_run

// An offset, so that the stub need not be a target for indirect branches.
.pushsection .rodata
.balign 4
.globl tinkey_arena_abandon_offset
tinkey_arena_abandon_offset:
	.long tinkey_arena_abandon - tinkey_arena_run
.popsection

// Returns FAULT through the return address that the call of `work` pushed.
function tinkey_arena_fail
	point_stack_at {TOP} - 8
	mov rax, {FAULT}
	return
.size tinkey_arena_fail, . - tinkey_arena_fail

// What the compiler calls. These are local, so that no code runs in the arena but this object's.
// Unlike the string instructions, they make only ordinary cached accesses.
function memcpy
	mov rax, rdi
	xor ecx, ecx
	jmp .Lcopy_test
.Lcopy_block:
	movdqu xmm0, [rsi + rcx - 16]
	movdqu [rdi + rcx - 16], xmm0
.Lcopy_test:
	add rcx, 16
	cmp rcx, rdx
	jbe .Lcopy_block
	sub rcx, 16
	jmp .Lcopy_rest
.Lcopy_byte:
	mov r8b, [rsi + rcx]
	mov [rdi + rcx], r8b
	inc rcx
.Lcopy_rest:
	cmp rcx, rdx
	jb .Lcopy_byte
	return
.size memcpy, . - memcpy

function memmove
	cmp rdi, rsi
	jbe memcpy
	mov rax, rdi
	jmp .Lmove_test
.Lmove_byte:
	mov cl, [rsi + rdx]
	mov [rdi + rdx], cl
.Lmove_test:
	sub rdx, 1
	jae .Lmove_byte
	return
.size memmove, . - memmove

function memset
	mov rax, rdi
	movd xmm0, esi
	pxor xmm1, xmm1
	pshufb xmm0, xmm1
	jmp .Lset_test
.Lset_block:
	movdqu [rdi + rdx], xmm0
.Lset_test:
	sub rdx, 16
	jae .Lset_block
	add rdx, 16
	jmp .Lset_rest
.Lset_byte:
	mov [rdi + rdx], sil
.Lset_rest:
	sub rdx, 1
	jae .Lset_byte
	return
.size memset, . - memset

// For public bytes only.
function memcmp
	xor eax, eax
	xor ecx, ecx
.Lcompare:
	cmp rcx, rdx
	je .Lcompared
	movzx eax, byte ptr [rdi + rcx]
	movzx r8d, byte ptr [rsi + rcx]
	inc rcx
	sub eax, r8d
	jz .Lcompare
.Lcompared:
	return
.size memcmp, . - memcmp
