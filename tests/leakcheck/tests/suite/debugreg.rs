//! The module's `debugreg.S` keeps its rules, and a bug against each rule is caught.

use crate::assembler::assemble;
use crate::module::module;
use tinkey_leakcheck::DebugRegisterCode;
use tinkey_leakcheck::Violation::{self, *};

const SOURCE: &str = include_str!("../../../../rust/module/debugreg.S");

/// An NMI is scrubbed at three instructions for each word, and at the two that set the answer.
const GUARDED_INSTRUCTIONS: usize = 4 * 3 + 2;

const READ_PAD: &str = r"mov 8 * \n(%rsi), %rax";
const XOR_KEY: &str = r"xor 8 * \n(%rdi), %rax";
const WRITE: &str = r"mov %rax, %dr\n";
const SUCCEED: &str = "mov $1, %eax";
const SET_FLAGS: &str = "cmp %eax, %eax";
const ZERO: &str = "xor %eax, %eax";
const OFFSETS: &str = ".irp label, .Lbegin, .Labort, .Lend";

/// The source, with the kernel's macros expanded as under IBT and return thunks, and with one
/// space between words. GNU as takes each `#include` for a comment.
fn source() -> String {
    let expand = |line: &str| match line.strip_suffix(')').and_then(|call| call.split_once('(')) {
        Some(("SYM_TYPED_FUNC_START", name)) => format!("{name}: endbr64"),
        Some(("SYM_FUNC_START" | "SYM_DATA_START", name)) => format!("{name}:"),
        Some(("SYM_FUNC_END" | "SYM_DATA_END", name)) => format!(".size {name}, . - {name}"),
        _ if line.trim() == "RET" => "jmp __x86_return_thunk".into(),
        _ => line.split_whitespace().collect::<Vec<_>>().join(" "),
    };
    SOURCE.lines().map(expand).collect::<Vec<_>>().join("\n")
}

/// The verdict on the source after each edit has replaced the first occurrence of its text. In a
/// replacement, `&` stands for that text.
fn verdict(edits: &[(&str, &str)]) -> Result<usize, Violation> {
    let text = edits.iter().fold(source(), |text, (from, to)| {
        assert!(text.contains(from), "no `{from}` to edit");
        text.replacen(from, &to.replace('&', from), 1)
    });
    let code = DebugRegisterCode::from_elf(&assemble(&text)).unwrap();
    code.check().map_err(|finding| finding.violation)
}

#[test]
fn the_module_keeps_the_rules() {
    let verdict = DebugRegisterCode::from_elf(&module()).unwrap().check();
    assert_eq!(verdict.map_err(|finding| finding.to_string()), Ok(GUARDED_INSTRUCTIONS));
}

/// The expansion of the macros is not what the checker objects to below.
#[test]
fn the_source_keeps_the_rules_with_either_form_of_return() {
    assert_eq!(verdict(&[]), Ok(GUARDED_INSTRUCTIONS));
    assert_eq!(verdict(&[("jmp __x86_return_thunk", "ret; int3")]), Ok(GUARDED_INSTRUCTIONS));
}

macro_rules! bugs {
    ($($name:ident: $violation:ident = $($from:expr => $to:expr),+;)*) => {$(
        #[test]
        fn $name() {
            assert_eq!(verdict(&[$(($from, $to)),+]), Err($violation));
        }
    )*};
}

bugs! {
    key_read_before_the_pad: MasterKeyExposed =
        READ_PAD => r"mov 8 * \n(%rdi), %rax", XOR_KEY => r"xor 8 * \n(%rsi), %rax";
    key_in_another_register: MasterKeyExposed = READ_PAD => "mov (%rdi), %rcx; &";
    key_byte_in_rax: MasterKeyExposed = READ_PAD => "movzbl (%rdi), %eax; &";
    key_in_a_vector_register: MasterKeyExposed = READ_PAD => "vmovdqu (%rdi), %xmm0; &";
    key_in_a_flag: MasterKeyExposed = READ_PAD => "cmpq $0, (%rdi); &";
    key_without_a_pad: MasterKeyExposed = READ_PAD => "mov $0, %eax";
    key_under_another_words_pad: MasterKeyExposed = READ_PAD => "mov (%rsi), %rax";
    pad_taken_off_again: MasterKeyExposed = WRITE => r"&; xor 8 * \n(%rsi), %rax";
    padded_word_compared_with_the_pad: MasterKeyExposed = WRITE => r"&; cmp 8 * \n(%rsi), %rax";
    second_padded_word: MasterKeyExposed = WRITE => "&; mov %rax, %rcx";
    flag_copied_to_a_register: MasterKeyExposed = WRITE => "&; sets %cl";

    padded_word_stored: UnsealedStore = WRITE => "&; mov %rax, (%rsi)";
    flag_stored: UnsealedStore = WRITE => "&; sets (%rsi)";
    branch: SecretBranch = XOR_KEY => "&; js 1f; 1:";
    address: SecretAddress = WRITE => "&; mov (%rsi, %rax), %rcx";
    read_past_the_arguments: StrayRead = SUCCEED => "mov 32(%rsi), %rcx; &";
    write_to_the_pad: StrayWrite = SUCCEED => "movq $0, (%rsi); &";

    flags_survive: SecretSurvives = SET_FLAGS => "";
    undefined_flag_survives: SecretSurvives = SET_FLAGS => "test %eax, %eax";
    padded_word_survives: SecretSurvives = SUCCEED => "", SET_FLAGS => "cmp %ecx, %ecx";
    guard_begins_late: SecretSurvives =
        OFFSETS => ".irp label, late, .Labort, .Lend", SUCCEED => "late: &";
    guard_ends_early: SecretSurvives =
        OFFSETS => ".irp label, .Lbegin, .Labort, early", SET_FLAGS => "early: &";
    no_guard: SecretSurvives =
        "tinkey_debugreg_load_offsets:" => "other:",
        ".size tinkey_debugreg_load_offsets, . - tinkey_debugreg_load_offsets" => "";

    stack_moves: StackMoved = SUCCEED => "push %rbp; pop %rbp; &";
    callers_register_lost: BadReturn = "r15, r14, r13" => "r14, r15, r13";
    register_lost_only_to_an_abort: BadReturn =
        "reg, rbx, rbp," => "reg, rbp,", "r12, rbp, rbx" => "r12, rbp";
    stack_left_deeper: BadReturn = ZERO => "push %rbx; &";

    word_in_the_wrong_debug_register: WrongResult = WRITE => "mov %rax, %dr0";
    word_left_out: WrongResult = ".irp n, 0, 1, 2, 3" => ".irp n, 0, 1, 2";
    pad_alone_loaded: WrongResult = XOR_KEY => "";
    success_not_reported: WrongResult = SUCCEED => "mov $0, %eax";
    abort_reported_as_success: WrongResult = ".Lend:" => "& mov $1, %eax";
    cleared_with_something_else: WrongResult = ZERO => "mov $1, %eax";
    one_not_cleared: WrongResult = "%eax\n.irp n, 0, 1, 2, 3" => "%eax\n.irp n, 0, 1, 3";

    dead_code: NotReached = SUCCEED => "jmp 1f; nop; 1: &";
    breakpoints_enabled: UnknownInstruction = ZERO => "&; mov %rax, %dr7";
    debug_register_read: UnknownInstruction = ZERO => "mov %dr0, %rax; &";
    endless_loop: Endless = SUCCEED => "1: jmp 1b; &";
}
