//! Runs that are cut short: by an abort, under the model and on any real RTM, or by an NMI.

use crate::cases::{named, Case};
use crate::machine::{Machine, CONFLICT};
use crate::object::OBJECT;
use crate::program::Form;
use crate::rounds;
use iced_x86::{Code, Instruction as I, Mnemonic};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tinkey_arena::{retry, Arena, Mode, COMPLETED};
use tinkey_core::Error;

/// Short enough to commit between two ticks of a process's timer.
const SHORT: [&str; 4] = ["RsaCrt 1024", "ECDSA P256", "Ed25519", "X25519"];

/// Strikes at each of the first and last events, where the stack changes hands, and all over.
fn strike_everywhere(mode: Mode, is_abandoned: impl Fn(u32) -> bool) {
    let (mut machine, mut random) = (Machine::new(Form::Traced), fastrand::Rng::with_seed(1));
    for [case, _] in SHORT.map(named) {
        let events = machine.run(case, mode).events;
        let mut points: Vec<_> = (0..rounds(100)).map(|_| random.u64(..events)).collect();
        if case.name == "X25519" {
            points.extend((0..1000).chain(events - 40..events));
            points.extend((events - 2000..events).step_by(17));
        }
        let mut abandoned = 0;
        for &point in &points {
            let trace = machine.run_struck(case, mode, point);
            assert_eq!(trace.findings, [].into(), "{} at {point}", case.name);
            match trace.result {
                Some(result) => assert_eq!((trace.status, &result), (COMPLETED, &case.expected)),
                None => {
                    assert!(is_abandoned(trace.status), "{} at {point}", case.name);
                    abandoned += 1;
                }
            }
        }
        println!(
            "{mode:?}, {}: {abandoned} of {} strikes cut a run short",
            case.name,
            points.len()
        );
        assert!(abandoned > points.len() / 3);
        assert_eq!(machine.run(case, mode).result.as_ref(), Some(&case.expected));
    }
}

#[test]
fn an_abort_at_any_point_leaves_nothing_and_the_next_attempt_is_right() {
    strike_everywhere(Mode::Transaction, |status| status == CONFLICT);
}

#[test]
fn an_nmi_at_any_point_leaves_nothing_and_the_next_attempt_is_right() {
    strike_everywhere(Mode::Cached, |status| status == COMPLETED);
}

fn persist(machine: &mut Machine, case: &Case) -> Result<Vec<u8>, Error> {
    let attempt = || {
        let trace = machine.run(case, Mode::Transaction);
        assert_eq!(trace.findings, [].into());
        trace.result.transpose()
    };
    retry::persist(attempt, |_| std::thread::yield_now(), Error::Aborted)
}

/// Whether this CPU has RTM that commits. If it has not, this says what is skipped.
fn has_rtm(skipped: &str) -> bool {
    let works = std::arch::x86_64::__cpuid_count(7, 0).ebx >> 11 & 1 == 1
        && persist(&mut Machine::new(Form::Native), &named("X25519")[0]).is_ok();
    if !works {
        tinkey_oracle::skip(skipped, "this CPU has no RTM that commits");
    }
    works
}

#[test]
fn transactions_commit_and_endless_aborts_end_in_an_error() {
    let real = has_rtm("commits and aborts on real RTM").then_some(Form::Native);
    let points: [fn(&I) -> bool; 4] = [
        |i| i.code() == Code::Mov_r64_dr,
        |i| i.mnemonic() == Mnemonic::Aesenclast,
        |i| i.mnemonic() == Mnemonic::Mulx,
        |i| i.mnemonic() == Mnemonic::Movdqa && OBJECT.run.contains(&i.ip()),
    ];
    for form in [Form::Modelled].into_iter().chain(real) {
        let mut machine = Machine::new(form);
        for case in SHORT.map(named).into_iter().flatten() {
            assert_eq!(persist(&mut machine, case), case.expected);
        }
        for point in points {
            let abort = I::with1(Code::Xabort_imm8, 0).unwrap();
            let mut machine = Machine::changed(form, &|i| point(i).then(|| vec![*i, abort]));
            assert_eq!(persist(&mut machine, &named("RsaCrt 1024")[0]), Err(Error::Aborted));
        }
    }
}

/// Signs in another thread while this one reads the arena's stack now and then, until `enough`
/// of the signatures and the words seen that were not zero. Returns the latter.
fn read_while_signing(mode: Mode, enough: impl Fn(u64, u64) -> bool) -> u64 {
    let ([arena, signatures, stop], mut seen) = ([0; 3].map(AtomicU64::new), 0);
    std::thread::scope(|scope| {
        let signer = scope.spawn(|| {
            let (mut machine, case) = (Machine::new(Form::Native), &named("RsaCrt 1024")[0]);
            arena.store(machine.arena as u64, Relaxed);
            while stop.load(Relaxed) == 0 {
                if let Some(result) = machine.run(case, mode).result {
                    assert_eq!(result, case.expected);
                    signatures.fetch_add(1, Relaxed);
                }
            }
        });
        while !enough(signatures.load(Relaxed), seen) && !signer.is_finished() {
            std::thread::sleep(std::time::Duration::from_millis(1));
            let start = arena.load(Relaxed) as usize;
            for offset in Arena::STACK.step_by(8).filter(|_| start != 0) {
                // SAFETY: The arena is never unmapped. That this races with its owner is the point.
                seen += u64::from(unsafe { ((start + offset) as *const u64).read_volatile() } != 0);
            }
        }
        stop.store(1, Relaxed);
    });
    seen
}

/// Mimosa's validation (the paper's section VI-A).
#[test]
fn a_concurrent_reader_sees_only_zeros() {
    let without_rtm = read_while_signing(Mode::Cached, |made, seen| seen > 0 || made > 1_000_000);
    assert!(without_rtm > 0, "the control must see the stack");
    if has_rtm("Mimosa's concurrent reader") {
        assert_eq!(read_while_signing(Mode::Transaction, |made, _| made > rounds(10_000)), 0);
    }
}
