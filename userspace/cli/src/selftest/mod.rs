//! `selftest`: checks tinkey on this machine, with throwaway keys. It never locks or unlocks the
//! device, and never opens a store.

mod answers;
mod canary;
mod cases;
mod cpus;
mod custody;
mod mimosa;
mod outcome;
mod rate;
mod report;
mod sampling;
mod slices;
mod subject;

use crate::args::{Checks, Selftest};
use crate::session::Session;
use anyhow::Result;
use clap::ValueEnum;
use report::Report;
use subject::Subject;

pub fn selftest(session: &Session, args: &Selftest) -> Result<()> {
    let subject = Subject::new(session, args)?;
    let mut report = Report::new(args.json);
    let is_chosen = |checks: &&Checks| args.checks.is_empty() || args.checks.contains(checks);
    for checks in Checks::value_variants().iter().filter(is_chosen) {
        let run = match checks {
            Checks::Answers => answers::check,
            Checks::Slices => slices::check,
            Checks::Rate => rate::check,
            Checks::Sampling => sampling::check,
            Checks::Mimosa => mimosa::check,
            Checks::Canary => canary::check,
            Checks::Custody => custody::check,
        };
        run(&subject, &mut report);
    }
    report.finish(subject.describe())
}
