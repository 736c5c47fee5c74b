//! Checks that the master key is in every CPU, and is defended there.

use super::outcome::{fail, skip, Outcome};
use super::report::Report;
use super::subject::Subject;
use perf_event::events::Breakpoint;
use perf_event::Builder;
use tinkey::Protection;

pub fn check(subject: &Subject, report: &mut Report) {
    report.check("custody.cpus", |_| cpus(subject));
    report.check("custody.protections", |_| protections(subject));
    report.check("custody.breakpoints", |_| breakpoints(subject));
}

fn cpus(subject: &Subject) -> Outcome {
    let status = subject.unlocked()?;
    let (holding, online) = (status.cpus_with_key(), status.cpus_online());
    let found = format!("{holding} of {online} CPUs hold the master key");
    if holding < online {
        return fail(format_args!("{found}: run `tinkey unlock`"));
    }
    Ok(found)
}

fn protections(subject: &Subject) -> Outcome {
    let status = subject.status()?;
    let is_due = |protection: &Protection| {
        let is_idle = *protection == Protection::BreakpointSlots && status.vault_id().is_none();
        // Only the administrator's own choice turns this one off.
        !is_idle && *protection != Protection::ShallowIdle
    };
    let off = Protection::ALL.iter().filter(|&&protection| !status.is_on(protection));
    let (missing, excused): (Vec<Protection>, Vec<_>) = off.partition(|off| is_due(off));
    let names = |all: &[Protection]| Vec::from_iter(all.iter().map(|p| p.to_string())).join(", ");
    match (&missing[..], &excused[..]) {
        ([], []) => Ok("all are on".into()),
        ([], _) => Ok(format!("all are on but these, which may be off: {}", names(&excused))),
        _ => fail(format_args!("these are off: {}", names(&missing))),
    }
}

/// Asks each CPU for a breakpoint that is disabled. Even if that is granted, the kernel writes no
/// debug register for it.
fn breakpoints(subject: &Subject) -> Outcome {
    static UNWATCHED: u8 = 0;
    let before = subject.unlocked()?;
    let mut breakpoint = Builder::new(Breakpoint::write(&raw const UNWATCHED as u64, 1));
    let numbers = subject.cpus.numbers();
    for &cpu in &numbers {
        match breakpoint.enabled(false).one_cpu(cpu).build().map(drop) {
            Err(error) if error.raw_os_error() == Some(libc::ENOSPC) => {}
            Err(error) => return skip(format_args!("perf cannot be asked for one: {error}")),
            Ok(()) if subject.unlocked()?.vault_id() != before.vault_id() => {
                return skip("another vault was unlocked meanwhile")
            }
            Ok(()) => return fail(format_args!("CPU {cpu} granted a hardware breakpoint")),
        }
    }
    Ok(format!("{0} of {0} CPUs refused a hardware breakpoint", numbers.len()))
}
