//! One bug of each kind, each of which the checker must catch for the right reason.
//!
//! Most are put at the start of a routine. There `xmm5` to `xmm15` hold the sealing key's schedule,
//! `rbp` points at the workspace, and all other registers are free.

use crate::curves::private_part;
use crate::keys::{input_for, sign, trace, Key};
use crate::rewrap;
use crate::source::Source;
use std::mem::offset_of;
use std::sync::LazyLock;
use tinkey_abi::operation;
use tinkey_core::curve::Curve;
use tinkey_core::key::Algorithm;
use tinkey_leakcheck::Violation::{self, *};
use tinkey_leakcheck::{Aborts, Program, Tracer, MASTER_KEY};
use tinkey_oracle::curve::Reference;
use tinkey_registers::step::{at, Operand, Routine};
use tinkey_registers::workspace::{Control, Tile, Workspace, FAR_UNIT};
use tinkey_registers::Features;

static KEY: LazyLock<Key> = LazyLock::new(Key::small);

/// Macros for the bugs, and the places that they name. `scratch` is 64 bytes that any routine may
/// write, and `table` lies in a number that the routines with bugs may not.
fn prelude() -> String {
    let control = |offset: usize| Workspace::CONTROL + offset;
    let operand = |operand: Operand| control(offset_of!(Control, step)) + operand.offset();
    let symbols = [
        ("counter", control(offset_of!(Control, counter))),
        ("verdict", control(offset_of!(Control, verdict))),
        ("scratch", control(size_of::<Control>() - 64)),
        ("table", Workspace::BODY),
        ("tile", size_of::<Tile>()),
        ("load_bytes", operand(at::Load::AT.bytes)),
        ("add_a", operand(at::Add::AT.a)),
        ("comb_out", operand(at::Comb::AT.out)),
        ("ladder_state", operand(at::Ladder::AT.state)),
        ("wide_ladder_state", operand(at::LadderWide::AT.state)),
        ("compress_blocks", operand(at::Compress::AT.blocks)),
        ("transform_a", operand(at::Transform::AT.a)),
        ("transform_out", operand(at::Transform::AT.out)),
        ("far_unit", FAR_UNIT),
    ];
    symbols.map(|(name, value)| format!("\n.set {name}, {value}")).concat()
        + r"
        .macro take_counter
            add qword ptr [rbp + counter], 4
        .endm
        .macro keystream to, rounds=9, last=xmm15
            vpxor \to, xmm5, [rbp + counter]
            .irp key, 6, 7, 8, 9, 10, 11, 12, 13, 14
                .if \key - 5 <= \rounds; vaesenc \to, \to, xmm\key; .endif
            .endr
            vaesenclast \to, \to, \last
        .endm
        .macro store from
            vmovdqu [rbp + scratch], \from
        .endm
        .macro far operand
            movzx eax, word ptr [rbp + \operand]; imul eax, eax, far_unit
        .endm
        .macro look_up index
            vmovd eax, \index; movzx eax, al; mov al, [rbp + rax]
        .endm
        .macro seal secret, rounds=9, last=xmm15
            keystream xmm0, \rounds, \last; vpxor xmm0, xmm0, \secret; store xmm0
        .endm"
}

pub fn whole_source() -> Source {
    Source::process().replace("", ".intel_syntax", &format!("&{}", prelude()))
}

/// The text without the routines for ML-DSA and ML-KEM, which come last.
pub fn source() -> Source {
    static SOURCE: LazyLock<Source> =
        LazyLock::new(|| whole_source().keep(|routine, _| routine < Routine::Transform));
    SOURCE.clone()
}

fn within(routine: Routine, text: &str) -> Source {
    source().insert(&format!("{routine:?}"), text)
}

pub fn in_load(text: &str) -> Source {
    within(Routine::Load, text)
}

/// What the checker finds while a key is imported and used.
pub fn violation(program: &Program, aborts: Aborts) -> Option<Violation> {
    let mut tracer = Tracer::new(program, 1);
    tracer.sample(1);
    tracer.abort(aborts);
    tracer.allow_all_features();
    let found = trace(&mut tracer, operation::IMPORT, &KEY.public, &KEY.private).and_then(|key| {
        let key = key.unwrap();
        trace(&mut tracer, operation::RSA_PRIVATE, &key, &input_for(&key))
    });
    found.map(Result::unwrap).err().map(|finding| finding.violation)
}

/// What it finds, and in which routine, while a key on `curve` is imported and, if it can, agrees
/// on a secret. That runs all the routines that are the curve's own.
fn violation_on(curve: Curve, program: &Program) -> Option<(Violation, Routine)> {
    let private = private_part(curve, 0);
    let (public, mut tracer) = (Reference::new(curve, &private).public, Tracer::new(program, 1));
    let key = [&[Algorithm::from(curve) as u8], &public[..]].concat();
    let found = trace(&mut tracer, operation::IMPORT, &key, &private).and_then(|key| {
        match curve.descriptor().derives {
            true => trace(&mut tracer, operation::DERIVE, &key.unwrap(), &public),
            false => Ok(key),
        }
    });
    found.map(Result::unwrap).err().map(|finding| (finding.violation, finding.routine.unwrap()))
}

macro_rules! bugs {
    ($($name:ident: $violation:ident = $source:expr;)*) => {$(
        #[test]
        fn $name() {
            assert_eq!(violation(&$source.assemble(), Aborts::Never), Some($violation));
        }
    )*};
    ($($name:ident: $violation:ident in $routine:ident on $curve:ident, $start:literal => $text:literal;)*) => {$(
        #[test]
        fn $name() {
            let program = source().replace(stringify!($routine), $start, $text).assemble();
            assert_eq!(violation_on(Curve::$curve, &program), Some(($violation, Routine::$routine)));
        }
    )*};
}

bugs! {
    spill: UnsealedStore = in_load("store xmm5");
    spill_of_one_byte: UnsealedStore = in_load("vmovq rax, xmm5; mov [rbp + scratch], al");
    spill_of_a_flag: UnsealedStore = in_load("vptest xmm5, xmm5; setz byte ptr [rbp + scratch]");
    copy_of_imported_key: UnsealedStore =
        in_load("movzx eax, word ptr [rbp + load_bytes]; vmovdqu xmm0, [rbp + rax]; store xmm0");
    bare_keystream: UnsealedStore = in_load("take_counter; keystream xmm0; store xmm0");
    keystream_applied_twice: UnsealedStore =
        in_load("take_counter; keystream xmm1; vpxor xmm1, xmm1, xmm6; seal xmm1");
    keystream_cancelled_by_a_detour: UnsealedStore = in_load(
        "take_counter; keystream xmm1; vpaddq xmm1, xmm1, xmm7; vpsubq xmm1, xmm1, xmm7
        vpxor xmm1, xmm1, xmm6; seal xmm1");
    nine_rounds: UnsealedStore = in_load("take_counter; seal xmm6, rounds=8");
    wrong_round_key: UnsealedStore = in_load("take_counter; seal xmm6, last=xmm14");
    wrong_sealing_key: UnsealedStore = source().replace("", "vmovdqa xmm5,", "");
    unsealed_value_stored: UnsealedStore = in_load("take_counter; seal xmm6; seal [rbp+scratch]");
    selected_ciphertext_stored: UnsealedStore =
        within(Routine::Select, "vmovdqu xmm0, [rbp + scratch]
            vpblendvb xmm0, xmm0, [rbp + table], xmm5; store xmm0");
    wrapping_under_a_wrong_counter: UnsealedStore = source().rename("Wrap", "vpor", "vpand");
    verdict_of_another_routine: UnsealedStore =
        in_load("vmovq rax, xmm5; and eax, 1; mov [rbp + verdict], eax");

    verdict_of_many_bits: ResultTooLarge =
        source().replace("IsZero", "setz", "vmovq rax, xmm5");
    second_verdict: ResultTooLarge =
        within(Routine::IsZero, "vmovq rax, xmm5; and eax, 1; mov [rbp + verdict], eax");

    counter_used_twice: KeystreamReused = in_load("take_counter; seal xmm6; seal xmm7");
    counter_stands_still: KeystreamReused = source().replace("Load", "vpaddq", "");
    half_a_block_used_twice: KeystreamReused = in_load(
        "take_counter; keystream xmm0; vpunpcklqdq xmm0, xmm0, xmm0; vpxor xmm0, xmm0, xmm6
        store xmm0");
    wrapping_counter_stands_still: KeystreamReused = source().replace("Wrap", "vpaddd", "");

    branch: SecretBranch = in_load("vmovq rax, xmm5; test al, 1; jz 1f; 1:");
    branch_on_an_older_carry: SecretBranch =
        in_load("vmovq rax, xmm5; add rax, rax; mov ecx, 1; dec ecx; jc 1f; 1:");
    load_address: SecretAddress = in_load("vmovq rax, xmm5; and eax, 8; mov rax, [rbp + rax]");
    store_address: SecretAddress =
        in_load("vmovq rax, xmm5; and eax, 8; mov [rbp + rax + scratch], rbp");
    limb_left_in_rbp: SecretAddress = source().replace("Multiply", "mov rbp, qword ptr [rsp", "");
    division: VariableTime = in_load("vmovq rax, xmm5; xor edx, edx; div rbp");

    general_register_survives: SecretSurvives = source().replace("exit", "xor r9d", "");
    mmx_register_survives: SecretSurvives = source().replace("exit", "pxor mm3", "");
    upper_lanes_survive: SecretSurvives = source().replace("exit", "vzeroall",
        "vperm2i128 ymm0, ymm5, ymm5, 8
        .irp n, 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; vpxor xmm\\n, xmm0, xmm0; .endr");
    flag_survives: SecretSurvives = source()
        .replace("exit", "xor r9d", "")
        .replace("exit", "cmp eax", "add r9, r9; mov r9d, 0");
    guard_begins_late: SecretSurvives = source()
        .replace("", ".long .Ltinkey_begin", ".long late - tinkey_slice")
        .insert("dispatch", "late:");

    key_word_in_another_register: MasterKeyExposed =
        source().replace("begin", "mov rax, qword ptr [rsi", "&; mov r9, rax");
    key_words_read_at_once: MasterKeyExposed =
        source().replace("begin", "mov rax, qword ptr [rsi", "vmovdqu ymm14, [rsi]; &");
    key_word_lingers: MasterKeyExposed = source().replace("begin", "xor eax, eax", "nop; &");
    key_back_from_vector_registers: MasterKeyExposed =
        source().replace("begin", "vaeskeygenassist", "vmovq rax, xmm3; xor eax, eax; &");

    sealing_key_in_a_general_register: SealingKeyExposed = in_load("vmovq rax, xmm5");
    last_round_key_by_way_of_mmx: SealingKeyExposed =
        in_load("vpsrldq xmm0, xmm15, 8; movdq2q mm0, xmm0; movq rax, mm0");

    stack_moves: StackMoved = in_load("push rbp; pop rbp");
    callers_register_lost: BadReturn = source().replace("end", "pop rbx", "pop rcx");
    read_outside: StrayRead = in_load("mov rax, [rbp - 0x1000000]");
    write_outside: StrayWrite = in_load("mov [rbp - 8], rbp");
    write_to_another_number: StrayWrite = in_load("mov [rbp + table], rbp");
    write_to_an_input: InputOverwritten =
        within(Routine::Add, "movzx eax, word ptr [rbp + add_a]; mov [rbp + rax], rbp");
    unknown_instruction: UnknownInstruction = in_load("rdtsc");
    endless_loop: Endless = in_load("1: jmp 1b");
    indirect_jump: UnknownInstruction = in_load("jmp rbp");
}

// Each edits the routine's first line that starts so. P-256's form of a routine comes first.
bugs! {
    comb_entry_by_address: SecretAddress in Comb on P256,
        "mov ecx, 16" => "&; shl eax, 6; mov rax, [rsi + rax]";
    branch_on_a_windows_sign: SecretBranch in Comb on P256, "movq mm6" => "&; test rbx, rbx; js 1f; 1:";
    comb_scalar_spilled: UnsealedStore in Comb on P256, "shrd" => "mov [rbp + scratch], r8; &";
    comb_writes_a_fourth_tile: StrayWrite in Comb on P256,
        "" => "&; movzx eax, word ptr [rbp + comb_out]; mov [rbp + rax + 3 * tile], rbp";
    branch_on_a_ladder_bit: SecretBranch in Ladder on P256,
        "movq mm7" => "&; test rax, rax; js 1f; 1:";
    ladder_bits_spilled: UnsealedStore in Ladder on P256,
        "movq mm7" => "&; psllq mm7, 1; movq [rbp + scratch], mm7";
    ladder_state_updated_in_place: InputOverwritten in Ladder on X25519,
        "" => "&; movzx eax, word ptr [rbp + ladder_state]; mov [rbp + rax + 3 * tile], rbp";
    reduction_by_a_branch: SecretBranch in Divide on P256, "cmovc" => "jnc 1f; &; 1:";
    divstep_by_a_branch: SecretBranch in Divide on P256, "cmovz" => "jnz 1f; &; 1:";
    wide_comb_entry_by_address: SecretAddress in CombWide on P521,
        "mov ecx, 16" => "&; shl eax, 6; mov rax, [rsi + rax]";
    top_limb_of_a_cell_in_plaintext: UnsealedStore in CombWide on P521, "xor rax, rcx" => "mov rax, rcx";
    cell_under_its_old_counter: KeystreamReused in CombWide on P521,
        "mov qword ptr [rsi + 104]" => "&; sub qword ptr [rbp + counter], 8";
    cells_swapped_by_a_branch: SecretBranch in LadderWide on P521, "test rax, rax" => "&; jz 1f; 1:";
    wide_state_updated_in_place: InputOverwritten in LadderWide on P521,
        "" => "&; movzx eax, word ptr [rbp + wide_ladder_state]; mov [rbp + rax + 7 * tile], rbp";
    wide_divstep_by_a_branch: SecretBranch in Reciprocal on P521, "cmovz" => "jnz 1f; &; 1:";
    hash_state_spilled: UnsealedStore in Compress on Ed25519,
        "movq rax, mm0" => "mov [rbp + scratch], r8; &";
    message_overwritten: InputOverwritten in Compress on Ed25519,
        "" => "&; movzx eax, word ptr [rbp + compress_blocks]; mov [rbp + rax + 120], rbp";
    clamped_limb_spilled: UnsealedStore in Mask on X25519, "or r8" => "&; mov [rbp + scratch], r8";
}

/// The edits and macros are not what the checker objects to.
#[test]
fn proper_sealing_passes() {
    let program = in_load("take_counter; seal xmm6").assemble();
    assert_eq!(violation(&program, Aborts::AtEachInstruction), None);
    Curve::ALL.into_iter().for_each(|curve| assert_eq!(violation_on(curve, &program), None));
}

fn shows_only_with_aborts(source: Source, expected: Violation) {
    let program = source.assemble();
    assert_eq!(violation(&program, Aborts::Never), None);
    assert_eq!(violation(&program, Aborts::AtEachInstruction), Some(expected));
}

#[test]
fn counter_recorded_after_its_use() {
    let late = "take_counter; keystream xmm0; sub qword ptr [rbp + counter], 4
        vpxor xmm0, xmm0, xmm6; store xmm0; take_counter";
    shows_only_with_aborts(in_load(late), KeystreamReused);
}

#[test]
fn abort_skips_the_clearing() {
    let source = source()
        .replace("", ".long .Ltinkey_exit", ".long late - tinkey_slice")
        .replace("exit", "vzeroall", "&; late:");
    shows_only_with_aborts(source, SecretSurvives);
}

fn found_on_import(mut tracer: Tracer<'_>, private: &[u8]) -> Violation {
    trace(&mut tracer, operation::IMPORT, &KEY.public, private).unwrap_err().violation
}

#[test]
fn emulation_that_differs_from_the_cpu() {
    let program = in_load("take_counter").assemble();
    let mut tracer = Tracer::new(&program, 1);
    tracer.compare_with_cpu();
    assert_eq!(found_on_import(tracer, &KEY.private), Unfaithful);
}

/// A key of zeros is still there after it was wiped.
#[test]
fn imported_key_left_behind() {
    let mut tracer = Tracer::new(Program::linked(), 1);
    tracer.damage_master_key();
    assert_eq!(found_on_import(tracer, &vec![0; KEY.private.len()]), ImportNotWiped);
}

#[test]
fn instruction_that_the_cpu_may_lack() {
    let program = in_load("vaesenc ymm0, ymm0, ymm0").assemble();
    assert_eq!(found_on_import(Tracer::new(&program, 1), &KEY.private), BeyondFeatures);
}

/// Without its check, the assembly runs a damaged step, which then writes what it may not.
#[test]
fn damaged_step_is_run() {
    let program = source().replace("dispatch", "cmp rdx, -1", "cmp eax, eax").assemble();
    let mut tracer = Tracer::new(&program, 1);
    tracer.damage_next_step();
    assert_eq!(found_on_import(tracer, &KEY.private), StrayWrite);
}

fn found_on_rewrap(program: &Program, new: &[u8; 32]) -> Violation {
    let mut tracer = Tracer::new(program, 1);
    tracer.sample(0);
    let key = KEY.import(&mut tracer);
    tracer.sample(usize::MAX);
    rewrap::trace(&mut tracer, &key, &MASTER_KEY, new, new).unwrap_err().violation
}

#[test]
fn master_key_of_a_rewrap_is_marked() {
    for (bug, expected) in [
        ("vmovdqu xmm0, [rsi]; store xmm0", UnsealedStore),
        ("mov rax, [rsi]; xor eax, eax", MasterKeyExposed),
        ("mov [rsi], rbp", InputOverwritten),
    ] {
        let source = source().replace("Identify", "add rsi, rbp", &format!("&; {bug}"));
        assert_eq!(found_on_rewrap(&source.assemble(), &rewrap::NEW), expected);
    }
}

/// A key of zeros is still there after it was wiped.
#[test]
fn master_key_left_behind() {
    assert_eq!(found_on_rewrap(Program::linked(), &[0; 32]), MasterKeyNotWiped);
}

#[test]
fn gaps_in_coverage_show() {
    let program = in_load("jmp 1f; ud2; 1:").assemble();
    let mut tracer = Tracer::new(&program, 1);
    tracer.sample(1);
    let wrapped = KEY.import(&mut tracer);
    sign(&mut tracer, &wrapped);
    let coverage = tracer.coverage();
    let mentions = |missed: Vec<String>, text| missed.iter().any(|line| line.contains(text));
    assert!(mentions(coverage.not_reached(&program), "ud2"));
    assert!(!mentions(coverage.not_reached(&program), "vzeroall"));
    assert!(mentions(coverage.not_aborted(&program), "vzeroall"));
    assert!(coverage.routines_not_run().contains(&(Routine::Draw, Features::Baseline)));
    assert!(!coverage.routines_not_run().contains(&(Routine::Load, Features::Baseline)));
}
