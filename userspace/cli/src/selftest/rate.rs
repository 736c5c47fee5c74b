//! Measures how many requests one thread gets through the device, on each backend.

use super::cases::Case;
use super::outcome::{Outcome, Stop};
use super::report::{Figures, Report};
use super::subject::Subject;
use std::time::{Duration, Instant};
use tinkey::{Backend, Hsm};

const TIME_FOR_EACH: Duration = Duration::from_millis(200);

pub fn check(subject: &Subject, report: &mut Report) {
    for &backend in Backend::ALL {
        report.check(format_args!("rate.{backend}"), |figures| {
            subject.on_backend(backend, |hsm| rates(hsm, &subject.cases(backend)?, figures))
        });
    }
}

fn rates(hsm: &Hsm, cases: &[&Case], figures: &mut Figures) -> Outcome {
    let mut found = Vec::new();
    for case in cases {
        match per_second(hsm, case) {
            Ok(rate) => {
                found.push(format!("{} {rate:.0}", case.name()));
                figures.insert(case.name(), rate.into());
            }
            Err(Stop::Aborted) => {
                found.push(format!("{} skipped for want of a commit", case.name()))
            }
            Err(stop) => return Err(stop),
        }
    }
    if figures.is_empty() {
        return Err(Stop::Aborted);
    }
    Ok(format!("per second: {}", found.join(", ")))
}

/// Only the last result is judged, because verifying a signature can take longer than making it.
fn per_second(hsm: &Hsm, case: &Case) -> Outcome<f64> {
    let (start, mut count) = (Instant::now(), 0.0);
    loop {
        let result = case.perform(hsm)?;
        count += 1.0;
        let time = start.elapsed();
        if time >= TIME_FOR_EACH {
            return case.judge(&result).map(|()| count / time.as_secs_f64());
        }
    }
}
