//! Validates copker as its paper does. Only the module's canary build can tell whether an arena's
//! stack reached RAM, and it says so in the kernel's log after each operation.

use super::outcome::{fail, skip, Outcome};
use super::report::{Figures, Report};
use super::subject::Subject;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use tinkey::{Backend, Hsm};

pub fn check(subject: &Subject, report: &mut Report) {
    report.check("canary", |figures| {
        subject.on_backend(Backend::Copker, |hsm| run(subject, hsm, figures))
    });
}

fn run(subject: &Subject, hsm: &Hsm, figures: &mut Figures) -> Outcome {
    let cases = subject.cases(Backend::Copker)?;
    let unreadable = |error| format!("the kernel's log cannot be read: {error}");
    let mut log = open_log().or_else(|error| skip(unreadable(error)))?;
    let mut lost = Vec::new();
    for case in cases {
        case.check(hsm)?;
        let news = read_news(&mut log).or_else(|error| skip(unreadable(error)))?;
        lost.extend(news.lines().filter_map(lines_lost));
    }
    if let Some(&most) = lost.iter().max() {
        figures.insert("most_lines_in_ram".into(), most.into());
    }
    judge(&lost)
}

fn judge(lost: &[u32]) -> Outcome {
    match lost.iter().max() {
        None => skip("it needs the module that `scripts/module --canary` builds"),
        Some(0) => Ok(format!("no cache line reached RAM in {} operations", lost.len())),
        Some(most) => fail(format_args!("{most} cache lines of the arena's stack reached RAM")),
    }
}

fn lines_lost(record: &str) -> Option<u32> {
    record.split_once(";tinkey: canary: ")?.1.split_once(" of ")?.0.parse().ok()
}

/// The kernel's log, from now on.
fn open_log() -> io::Result<File> {
    let mut log = File::options().read(true).custom_flags(libc::O_NONBLOCK).open("/dev/kmsg")?;
    log.seek(SeekFrom::End(0))?;
    Ok(log)
}

/// Each read gives one record, and needs room for all of it.
fn read_news(log: &mut File) -> io::Result<String> {
    let (mut news, mut record) = (String::new(), [0; 8192]);
    loop {
        match log.read(&mut record) {
            Ok(0) => return Ok(news),
            Ok(length) => news += &String::from_utf8_lossy(&record[..length]),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(news),
            Err(error) => return Err(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::selftest::outcome::Stop;

    #[test]
    fn one_line_in_one_operation_fails() {
        let record =
            |lost| format!("6,310,5140900,-;tinkey: canary: {lost} of 240 lines reached RAM");
        let of = |lost: [u32; 2]| judge(&lost.map(|lost| lines_lost(&record(lost)).unwrap()));
        assert!(of([0, 0]).is_ok());
        assert!(matches!(of([1, 0]), Err(Stop::Failed(_))));
    }
}
