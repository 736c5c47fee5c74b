//! Validates tsx as the Mimosa paper does: one CPU signs, while another reads its arena and must find
//! only zeros.

use super::outcome::{fail, skip, Outcome, Stop};
use super::report::{Figures, Report};
use super::subject::Subject;
use std::time::{Duration, Instant};
use tinkey::{Backend, Hsm, Observer};

const TIME: Duration = Duration::from_secs(2);

pub fn check(subject: &Subject, report: &mut Report) {
    report.check("mimosa", |figures| subject.on_backend(Backend::Tsx, |_| run(subject, figures)));
}

fn run(subject: &Subject, figures: &mut Figures) -> Outcome {
    let [signer, .., reader] = subject.cpus.numbers()[..] else {
        return skip("it needs two CPUs");
    };
    let case = subject.cases(Backend::Tsx)?[0];
    let observer = Observer::of_arena(reader as u32);
    let hsm = Hsm::observed(&observer)?.with_backend(Backend::Tsx)?;
    let (mut totals, start) = ([0; 4], Instant::now());
    let ended = subject.cpus.on(signer, || {
        while start.elapsed() < TIME && totals[1] == 0 {
            let outcome = case.check(&hsm);
            let new = observer.readings();
            let new = [new.sweeps, new.sightings, new.commits, new.conflicts];
            totals.iter_mut().zip(new).for_each(|(total, new)| *total += u64::from(new));
            if outcome != Err(Stop::Aborted) {
                outcome?;
            }
        }
        Ok(())
    });
    let names = ["sweeps", "sightings", "commits", "conflicts"].map(String::from);
    figures.extend(names.into_iter().zip(totals.map(Into::into)));
    judge(totals, ended)
}

/// What the reader saw counts even if the requests `ended` in an error.
fn judge([sweeps, sightings, commits, conflicts]: [u64; 4], ended: Outcome<()>) -> Outcome {
    if sightings > 0 {
        return fail(format_args!(
            "the reader saw data in {sightings} of {sweeps} sweeps: \
             stop using tsx, and run `tinkey rekey`"
        ));
    }
    ended?;
    match (commits, conflicts) {
        (0, _) => Err(Stop::Aborted),
        (_, 0) => skip("the reader never met a transaction, so its zeros prove nothing"),
        _ => Ok(format!(
            "{sweeps} sweeps found only zeros; {commits} transactions committed, \
             and {conflicts} aborted for a conflict"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_passes_only_if_the_reader_met_transactions_and_saw_nothing() {
        assert!(judge([9, 0, 3, 5], Ok(())).is_ok());
        assert!(matches!(judge([9, 1, 3, 5], Ok(())), Err(Stop::Failed(_))));
        assert!(matches!(judge([9, 1, 3, 5], skip("locked")), Err(Stop::Failed(_))));
        assert_eq!(judge([9, 0, 3, 5], fail("wrong")), fail("wrong"));
        assert_eq!(judge([9, 0, 0, 5], Ok(())), Err(Stop::Aborted));
        assert!(matches!(judge([9, 0, 3, 0], Ok(())), Err(Stop::Skipped(_))));
    }
}
