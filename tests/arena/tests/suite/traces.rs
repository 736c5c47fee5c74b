//! What a trace of every access and every branch shows, and a seeded bug for each check.

use crate::cases::{named, PAIRS};
use crate::machine::{Finding, Machine, Trace, LINE};
use crate::object::OBJECT;
use crate::program::{absolute, Change, Form};
use iced_x86::{Code, CpuidFeature, FlowControl, Instruction as I, MemoryOperand, Mnemonic};
use iced_x86::{OpKind, Register as R};
use tinkey_arena::{Arena, Mode};
use tinkey_core::Error;

const SETS: u64 = 64;
const WAYS: usize = 8;

/// The most lines in one set of a 32 KiB cache, wherever the constants and the caller's stack lie.
fn ways(trace: &Trace) -> usize {
    let fullest = |lines: Vec<u64>| {
        (0..SETS).map(|set| lines.iter().filter(|&line| line % SETS == set).count()).max().unwrap()
    };
    let arena = (0..).zip(&trace.lines).filter(|(_, &used)| used != 0).map(|(line, _)| line);
    let is_constant = |line: &u64| OBJECT.constants.contains(&(line * LINE as u64));
    let (constants, stack) = trace.other_lines.iter().copied().partition(is_constant);
    fullest(arena.collect()) + fullest(constants) + fullest(stack)
}

#[test]
fn every_operation_stays_in_the_arena_fits_l1_and_ignores_the_key() {
    let mut machine = Machine::new(Form::Traced);
    for pair in PAIRS.iter() {
        let name = &pair[0].name;
        if !tinkey_oracle::soak() && ["RsaPlain 3072", "RsaPlain 4096"].contains(&name.as_str()) {
            let why =
                "it runs the code of the smaller sizes for ten times as long; set TINKEY_SOAK=1";
            tinkey_oracle::skip(format_args!("the trace of {name}"), why);
            continue;
        }
        let [first, second] = pair.each_ref().map(|case| machine.run(case, Mode::Transaction));
        assert_eq!((first.events, first.digest), (second.events, second.digest), "{name}");
        let written = LINE * first.lines.iter().filter(|&&line| line == 3).count();
        let cached = machine.run(&pair[0], Mode::Cached);
        println!(
            "{name:14} {:9} events, stack {:5}, write set {written}, {} ways",
            first.events,
            first.depth,
            ways(&cached)
        );
        assert!(written < 24 << 10 && first.depth <= Arena::STACK.len(), "{name}");
        for (trace, case) in [(first, &pair[0]), (second, &pair[1]), (cached, &pair[0])] {
            assert!(ways(&trace) <= WAYS, "{name}");
            assert_eq!((trace.findings, trace.result), ([].into(), Some(case.expected.clone())));
        }
    }
}

/// Whether it is of the plain integer, SSE and AES instructions, none of which aborts a transaction.
fn is_harmless(instruction: &I) -> bool {
    use CpuidFeature::*;
    use Mnemonic::*;
    let plain = [INTEL8086, INTEL186, INTEL386, INTEL486, X64, CMOV, MULTIBYTENOP, CET_IBT, RTM];
    let computing = [BMI2, ADX, SSE, SSE2, SSSE3, AES];
    let aborting = [Popfq, Popf, Cld, Std, Xabort, Clflush, Maskmovdqu, Movntdq, Movnti, Movntps];
    let is_special = |register: R| register.is_mm() || register.is_segment_register();
    let flows = [FlowControl::Interrupt, FlowControl::Exception];
    instruction.cpuid_features().iter().all(|f| plain.contains(f) || computing.contains(f))
        && !aborting.contains(&instruction.mnemonic())
        && !flows.contains(&instruction.flow_control())
        && !(0..instruction.op_count()).any(|i| is_special(instruction.op_register(i)))
        // Mimosa reads the debug registers in its transaction too. Only writing them aborts.
        && (!instruction.is_privileged() || instruction.code() == Code::Mov_r64_dr)
}

#[test]
fn no_instruction_of_the_object_aborts_a_transaction() {
    // The compiler puts `ud2` after calls that do not return. The model would stop at one that ran.
    let mut code = OBJECT.code.iter().filter(|instruction| instruction.code() != Code::Ud2);
    assert_eq!(code.find(|instruction| !is_harmless(instruction)).map(I::code), None);
    let controls = [Code::Cpuid, Code::Pause, Code::VEX_Vzeroupper, Code::Emms, Code::Fld1];
    for control in controls.into_iter().chain([Code::Syscall, Code::Cli, Code::Int3, Code::Popfq]) {
        assert!(!is_harmless(&I::with(control)), "{control:?}");
    }
}

fn findings(change: Change<'_>) -> Vec<Finding> {
    let trace = Machine::changed(Form::Traced, change).run(&named("X25519")[0], Mode::Transaction);
    trace.findings.into_iter().collect()
}

fn without(unwanted: fn(&I) -> bool) -> impl Fn(&I) -> Option<Vec<I>> {
    move |i| (OBJECT.run.contains(&i.ip()) && unwanted(i)).then(|| vec![I::with(Code::Nopd)])
}

/// Adds instructions after the read of DR0, given the register that it went to.
fn after_the_key(more: impl Fn(&I, R) -> Vec<I>) -> impl Fn(&I) -> Option<Vec<I>> {
    move |i| {
        let reads_dr0 = i.code() == Code::Mov_r64_dr && i.op1_register() == R::DR0;
        reads_dr0.then(|| [vec![*i], more(i, i.op0_register())].concat())
    }
}

#[test]
fn seeded_leaks_are_caught() {
    use Finding::*;
    assert_eq!(findings(&without(|i| i.mnemonic() == Mnemonic::Movdqa)), [DirtyArena]);
    assert_eq!(findings(&without(|i| i.op0_register() == R::XMM1)), [DirtyRegisters]);
    let no_transaction = without(|i| i.mnemonic() == Mnemonic::Xbegin);
    assert_eq!(findings(&no_transaction), [KeyOutsideTransaction, UnpairedEnd]);
    let store = |_: &I, key: R| {
        vec![I::with2(Code::Mov_rm64_r64, absolute(OBJECT.constants.start), key).unwrap()]
    };
    assert_eq!(findings(&after_the_key(store)), [WriteOutside]);
}

#[test]
fn a_seeded_branch_or_address_that_depends_on_the_key_is_caught() {
    let pair = named("X25519");
    let [first, second] = pair.each_ref().map(|case| u16::from(case.master_key[0]));
    let differing_bit = 1 << (first ^ second).trailing_zeros();
    let branch = |read: &I, key: R| {
        let test = I::with2(Code::Test_rm64_imm32, key, differing_bit).unwrap();
        vec![test, I::with_branch(Code::Jne_rel32_64, read.next_ip()).unwrap()]
    };
    let look_up = |_: &I, key: R| {
        vec![
            I::with1(Code::Push_r64, key).unwrap(),
            I::with2(Code::And_rm64_imm32, key, differing_bit).unwrap(),
            I::with2(Code::Mov_r64_rm64, key, MemoryOperand::with_base_index(R::RSP, key)).unwrap(),
            I::with1(Code::Pop_r64, key).unwrap(),
        ]
    };
    for change in [&after_the_key(branch) as Change<'_>, &after_the_key(look_up)] {
        let mut machine = Machine::changed(Form::Traced, change);
        let [first, second] = pair.each_ref().map(|case| machine.run(case, Mode::Transaction));
        assert_ne!(first.digest, second.digest);
    }
}

#[test]
fn the_guard_catches_a_stack_overflow() {
    let case = &named("RsaCrt 2048")[0];
    let depth = Machine::new(Form::Traced).run(case, Mode::Cached).depth;
    for excess in [256, 1024, 4096] {
        let waste = (Arena::STACK.len() - depth + excess).next_multiple_of(16) as i32;
        let mut machine = Machine::changed(Form::Modelled, &|i| {
            let switches = i.op0_register() == R::RSP && i.op1_kind() == OpKind::Register;
            (OBJECT.run.contains(&i.ip()) && switches && i.op1_register() == R::RAX)
                .then(|| vec![*i, I::with2(Code::Sub_rm64_imm32, R::RSP, waste).unwrap()])
        });
        for mode in [Mode::Cached, Mode::Transaction] {
            let trace = machine.run(case, mode);
            assert_eq!((trace.result, trace.findings), (Some(Err(Error::Fault)), [].into()));
        }
    }
}

#[test]
fn a_panic_wipes_the_arena_and_gives_an_error() {
    let mut machine = Machine::changed(Form::Modelled, &|i| {
        let reads_dr3 = i.code() == Code::Mov_r64_dr && i.op1_register() == R::DR3;
        reads_dr3.then(|| spoil_the_job(i))
    });
    let trace = machine.run(&named("X25519")[0], Mode::Transaction);
    assert_eq!((trace.result, trace.findings), (Some(Err(Error::Fault)), [].into()));
}

/// Puts the length of the wrapped key out of bounds. It follows link, outcome, pad, output and 32 bytes of the job.
fn spoil_the_job(original: &I) -> Vec<I> {
    let key_len = (Arena::MAILBOX.start + 16 + 32 + 512 + 32) as i64;
    let (scratch, size) = (original.op0_register(), size_of::<Arena>() as i32);
    vec![
        I::with2(Code::Mov_r64_rm64, scratch, R::RSP).unwrap(),
        I::with2(Code::And_rm64_imm32, scratch, -size).unwrap(),
        I::with2(Code::Mov_rm64_imm32, MemoryOperand::with_base_displ(scratch, key_len), size)
            .unwrap(),
        *original,
    ]
}
