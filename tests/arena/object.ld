/* Lays the module's arena object out as one flat image, behind a header that object.rs reads. */
SECTIONS {
	.image 0x20000000 : {
		QUAD(ADDR(.image)) QUAD(text) QUAD(tinkey_arena_run) QUAD(tinkey_arena_abandon)
		*(.rodata*)
		. = ALIGN(4096);
		text = .;
		*(.kprobes.text)
		__x86_return_thunk = .;
		BYTE(0xc3)
	} =0x90909090
	writable : { *(.data* .bss*) }
	ASSERT(SIZEOF(writable) == 0, "the arena's code must have no variables")
	probeable : { *(.text*) }
	ASSERT(SIZEOF(probeable) == 0, "the arena's code must all be closed to kprobes")
	/DISCARD/ : { *(*) }
}
