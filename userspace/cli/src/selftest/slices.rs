//! Checks how long the register backend keeps interrupts off, by the kernel's own clock.

use super::outcome::{fail, skip, Outcome};
use super::report::{Figures, Report};
use super::subject::Subject;
use crate::machine::is_emulated;
use std::time::Duration;
use tinkey::Backend;
use tinkey_engine::Features;

const LIMIT: Duration = Duration::from_micros(250);

/// Firmware or a hypervisor can stop the CPU in any slice. So a request counts with the best of up
/// to this many runs.
const RUNS: usize = 5;

pub fn check(subject: &Subject, report: &mut Report) {
    for path in Features::ALL {
        let name = format!("slices.{}", path.name());
        report.check(name, |figures| on_path(subject, path, figures));
    }
}

fn on_path(subject: &Subject, path: Features, figures: &mut Figures) -> Outcome {
    let (hsm, observer) = subject.on_path(path)?;
    let cases = subject.cases(Backend::Register)?;
    let (mut longest, mut whose, mut worst) = (Duration::ZERO, String::new(), Duration::ZERO);
    let cpus = subject.cpus.on_each(|| {
        for case in &cases {
            let mut best = Duration::MAX;
            // Once a request is no longer than an earlier one, more runs change nothing.
            for _ in 0..RUNS {
                if best > longest {
                    case.check(&hsm)?;
                    let time = Duration::from_nanos(observer.readings().longest_slice.into());
                    (best, worst) = (best.min(time), worst.max(time));
                }
            }
            if best > longest {
                (longest, whose) = (best, case.name());
            }
        }
        Ok(())
    })?;
    figures.insert("longest_us".into(), (longest.as_micros() as u64).into());
    figures.insert("worst_us".into(), (worst.as_micros() as u64).into());
    judge(longest, &format!("{cpus}, in {whose}"), is_emulated())
}

fn judge(longest: Duration, place: &str, is_emulated: bool) -> Outcome {
    let found = format!("the longest took {} µs {place}", longest.as_micros());
    if is_emulated {
        skip(format_args!("an emulator's times mean nothing ({found})"))
    } else if longest.is_zero() {
        skip("the kernel's clock is too coarse")
    } else if longest > LIMIT {
        fail(format_args!("{found}, and the limit is {} µs", LIMIT.as_micros()))
    } else {
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::selftest::outcome::Stop;

    #[test]
    fn only_a_real_time_within_the_limit_passes() {
        let of = |micros, is_emulated| judge(Duration::from_micros(micros), "here", is_emulated);
        assert_eq!(of(250, false), Ok("the longest took 250 µs here".into()));
        assert!(matches!(of(251, false), Err(Stop::Failed(_))));
        assert!(matches!(of(0, false), Err(Stop::Skipped(_))));
        assert!(matches!(of(100, true), Err(Stop::Skipped(_))));
    }
}
