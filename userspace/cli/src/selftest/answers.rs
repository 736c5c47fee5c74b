//! Checks the known answers on every CPU: in this process on each CPU path, and through the device on
//! each CPU path and backend.

use super::cases::{self, Case};
use super::outcome::{fail, skip, Outcome, Stop};
use super::report::Report;
use super::subject::{self, Subject};
use std::collections::BTreeSet;
use tinkey::{Backend, Hsm, MasterKey};
use tinkey_engine::Features;

pub fn check(subject: &Subject, report: &mut Report) {
    for path in Features::ALL {
        report
            .check(format_args!("answers.process.{}", path.name()), |_| in_process(subject, path));
    }
    for path in Features::ALL {
        report.check(format_args!("answers.register.{}", path.name()), |_| on_path(subject, path));
    }
    for &backend in Backend::ALL.iter().filter(|&&backend| backend != Backend::Register) {
        report.check(format_args!("answers.{backend}"), |_| on_backend(subject, backend));
    }
    for (key_type, why) in &subject.left_out {
        report.check(format_args!("answers.{key_type}"), |_| skip(why));
    }
    let left_out = subject.info.online().saturating_sub(subject.cpus.numbers().len());
    if left_out > 0 {
        report.check("answers.other_cpus", |_| {
            skip(format_args!("this process's affinity leaves out {left_out}: see taskset"))
        });
    }
}

/// The unprotected engine runs the module's assembly under a master key that is made up here.
fn in_process(subject: &Subject, path: Features) -> Outcome {
    subject::require(path)?;
    let hsm = Hsm::unprotected_up_to(&MasterKey::generate()?, path)?;
    if hsm.cpu_path() != Some(path.name()) {
        return fail("the CPU has this path's instructions, but computes wrongly with them");
    }
    on_every_cpu(subject, &hsm, &Vec::from_iter(&cases::import(&hsm, &subject.types)?))
}

fn on_path(subject: &Subject, path: Features) -> Outcome {
    let (hsm, _) = subject.on_path(path)?;
    match on_every_cpu(subject, &hsm, &subject.cases(Backend::Register)?) {
        // Whoever may not choose a path can still try the one that is in use.
        Err(Stop::Skipped(_)) if path == subject.cpu_path()? => {
            on_backend(subject, Backend::Register)
        }
        outcome => outcome,
    }
}

/// Makes ordinary requests, which a CPU without the master key hands to another.
fn on_backend(subject: &Subject, backend: Backend) -> Outcome {
    subject.on_backend(backend, |hsm| {
        let found = on_every_cpu(subject, hsm, &subject.cases(backend)?)?;
        let status = subject.unlocked()?;
        if status.cpus_with_key() < status.cpus_online() {
            return Ok(format!("{found}, though not every CPU computed its own"));
        }
        Ok(found)
    })
}

fn on_every_cpu(subject: &Subject, hsm: &Hsm, cases: &[&Case]) -> Outcome {
    let Some(first) = cases.first() else { return skip("no chosen type has a known answer") };
    let mut aborted = BTreeSet::new();
    let cpus = subject.cpus.on_each(|| {
        for case in cases {
            match case.check(hsm) {
                Err(Stop::Aborted) => _ = aborted.insert(case.name()),
                outcome => outcome?,
            }
        }
        Ok(())
    })?;
    let right = cases.len() - aborted.len();
    if right == 0 {
        return Err(Stop::Aborted);
    }
    first.check_refusal(hsm)?;
    let mut found = format!("{right} of {} answers are right {cpus}", cases.len());
    if !aborted.is_empty() {
        found += &format!("; skipped for want of a commit: {}", Vec::from_iter(aborted).join(", "));
    }
    Ok(found)
}
