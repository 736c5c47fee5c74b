//! The kernel module holds the code that was traced.

use crate::source::Source;
use crate::traces::coverage;
use tinkey_leakcheck::{compare_with_module, Program};

const MODULE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/module/tinkey.ko");

pub fn module() -> Vec<u8> {
    std::fs::read(MODULE).unwrap_or_else(|error| panic!("{MODULE}: {error}; run scripts/module"))
}

fn compare(module: &Program) -> Result<(), String> {
    compare_with_module(Program::linked(), &coverage(), module)
}

#[test]
fn holds_the_traced_code() {
    let verdict = compare(&Program::from_elf(&module()).unwrap());
    assert_eq!(verdict, Ok(()), "if the module is out of date, run scripts/module");
}

#[test]
fn one_changed_bit_shows() {
    const VZEROALL: [u8; 3] = [0xc5, 0xfc, 0x77];
    let mut module = module();
    for index in 0..module.len() {
        if module[index..].starts_with(&VZEROALL) {
            module[index + 1] ^= 4;
        }
    }
    let difference = compare(&Program::from_elf(&module).unwrap()).unwrap_err();
    assert!(difference.contains("`vzeroupper` for"), "{difference}");
}

#[test]
fn only_the_kernels_forms_are_allowed() {
    let kernel = Source::kernel;
    assert_eq!(compare(&kernel().assemble()), Ok(()));
    for (source, expected) in [
        (Source::process(), "`mov rax,[rsi]` for"),
        (kernel().replace("", "mov rax, dr1", "mov rax, dr2"), "dr2"),
        (kernel().replace("", "mov rax, dr1", "mov rbx, dr1"), "rbx"),
        (kernel().replace("", "mov dr1, rax", "mov dr2, rax"), "dr2"),
        (kernel().replace("", "mov dr1, rax", "mov dr1, rbx"), "rbx"),
        (kernel().replace("", "jmp __x86", "&; nop"), "for the end"),
        (kernel().replace("", "jmp __x86", "jmp tinkey_slice"), "`ret`"),
        (kernel().replace("", "jnz", "jnz 1f; 1:"), "`jne"),
        (kernel().replace("", "vmovdqu xmm1, [rip", "& + 16"), "`vmovdqu"),
        (kernel().replace("", ".quad 0xc2", ".quad 0"), "constants"),
        (kernel().replace("", ".long .Ltinkey_begin", ".long 0"), "offsets"),
    ] {
        let difference = compare(&source.assemble()).unwrap_err();
        assert!(difference.contains(expected), "{difference}");
    }
}
