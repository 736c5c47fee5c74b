//! Has perf sample the general registers during requests, and checks that it gets none from inside
//! the assembly.

use super::outcome::{fail, skip, Outcome};
use super::report::{Figures, Report};
use super::subject::Subject;
use perf_event::data::Record;
use perf_event::events::{Hardware, Software};
use perf_event::{Builder, SampleFlag, SampleSkid, Sampler};
use std::ops::Range;
use std::time::{Duration, Instant};
use std::{fs, io};
use tinkey::{Backend, Hsm};

/// In perf's numbering: `rax` to `rbp`, then `rip`, then `r8` to `r15`. The stack pointer is public.
const REGISTERS: u64 = 0x7f | 1 << 8 | 0xff << 16;
/// The place of `rip` among those.
const RIP: usize = 7;

const SAMPLES_PER_SECOND: u64 = 1000;
/// Sampling ends after this many samples, or after this time.
const ENOUGH: (u64, Duration) = (200, Duration::from_secs(2));
/// Most of a request's time is spent in the assembly, so this many samples would not all miss it.
const FEWEST_SAMPLES: u64 = 20;

pub fn check(subject: &Subject, report: &mut Report) {
    // An ordinary interrupt, which must wait until the slice is over.
    report.check("sampling.timer", |figures| {
        sample(subject, &mut Builder::new(Software::CPU_CLOCK), figures)
    });
    report.check("sampling.nmi", |figures| {
        subject.may_disturb("each NMI puts registers in RAM for an instant")?;
        sample(subject, &mut Builder::new(Hardware::CPU_CYCLES), figures)
    });
    report.check("sampling.pebs", |figures| {
        // AMD's precise samples pair an earlier address with later registers, and would mislead.
        if subject.info.has_flag("pebs") != Some(true) {
            return skip("the CPU has no PEBS");
        }
        subject.may_disturb("a failure would put the master key in RAM")?;
        let mut event = Builder::new(Hardware::CPU_CYCLES);
        sample(subject, event.precise_ip(SampleSkid::Constant), figures)
    });
}

fn sample(subject: &Subject, event: &mut Builder<'_>, figures: &mut Figures) -> Outcome {
    let case = subject.cases(Backend::Register)?[0];
    let (observed, observer) = subject.on_path(subject.cpu_path()?)?;
    case.check(&observed)?;
    let (start, readings) = (address_of_the_assembly()?, observer.readings());
    let [begin, end] = [readings.secret_begin, readings.secret_end]
        .map(|offset| start.saturating_add(offset.into()));
    let mut tally = Tally { secret: begin..end, ..Tally::default() };

    let mut sampler = match start_sampling(event) {
        Ok(sampler) => sampler,
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return skip("the machine has no performance counters")
        }
        Err(error) => return skip(format_args!("perf cannot take such samples here: {error}")),
    };
    let (hsm, began) = (Hsm::device()?, Instant::now());
    while tally.samples < ENOUGH.0 && began.elapsed() < ENOUGH.1 && tally.exposed == 0 {
        case.check(&hsm)?;
        while let Some(record) = sampler.next_record() {
            match record.parse_record() {
                Ok(Record::Sample(sample)) => {
                    sample.regs_intr().iter().for_each(|all| tally.add(&all.regs))
                }
                Ok(_) => {}
                Err(error) => return fail(format_args!("a sample cannot be read: {error}")),
            }
        }
    }
    let Tally { samples, inside, exposed, .. } = tally;
    let counts = [("samples", samples), ("inside", inside), ("exposed", exposed)];
    figures.extend(counts.map(|(name, count)| (name.into(), count.into())));
    tally.judge()
}

/// Samples this thread while it is in the kernel.
fn start_sampling(event: &mut Builder<'_>) -> io::Result<Sampler> {
    event.include_kernel().exclude_user(true).enabled(true);
    event.sample(SampleFlag::REGS_INTR).sample_frequency(SAMPLES_PER_SECOND);
    // The builder's method of this name sets the mask of the user's registers instead.
    event.attrs_mut().sample_regs_intr = REGISTERS;
    event.build()?.sampled(128 << 10)
}

fn address_of_the_assembly() -> Outcome<u64> {
    let symbols = fs::read_to_string("/proc/kallsyms").unwrap_or_default();
    let line = symbols.lines().find(|line| line.ends_with(" tinkey_slice\t[tinkey]"));
    match line.and_then(|line| u64::from_str_radix(line.split(' ').next()?, 16).ok()) {
        None | Some(0) => skip("/proc/kallsyms does not show where the assembly is"),
        Some(address) => Ok(address),
    }
}

#[derive(Default)]
struct Tally {
    /// The addresses at which registers may be secret.
    secret: Range<u64>,
    samples: u64,
    /// How many samples were taken there.
    inside: u64,
    /// How many of those have a register that was not scrubbed.
    exposed: u64,
}

impl Tally {
    fn add(&mut self, registers: &[u64]) {
        let Some(rip) = registers.get(RIP) else { return };
        self.samples += 1;
        if self.secret.contains(rip) {
            self.inside += 1;
            let mut others = registers[..RIP].iter().chain(&registers[RIP + 1..]);
            self.exposed += u64::from(others.any(|&value| value != 0));
        }
    }

    fn judge(&self) -> Outcome {
        let Self { samples, inside, exposed, .. } = *self;
        if exposed > 0 {
            fail(format_args!(
                "{exposed} of {samples} samples hold registers of the assembly: \
                 stop all use of perf, and run `tinkey rekey`"
            ))
        } else if samples < FEWEST_SAMPLES {
            skip(format_args!("perf took only {samples} samples"))
        } else if inside == 0 {
            Ok(format!("none of {samples} samples fell in the assembly"))
        } else {
            Ok(format!("{inside} of {samples} samples fell in the assembly, and hold only zeros"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::selftest::outcome::Stop;

    /// The verdict on enough scrubbed samples, and one at `rip` in which one register is set.
    fn with_one_sample(rip: u64, register: usize) -> Outcome {
        let mut tally = Tally { secret: 100..200, ..Tally::default() };
        let mut registers = [0; REGISTERS.count_ones() as usize];
        registers[RIP] = 150;
        (0..FEWEST_SAMPLES).for_each(|_| tally.add(&registers));
        (registers[RIP], registers[register]) = (rip, 1);
        tally.add(&registers);
        tally.judge()
    }

    #[test]
    fn any_register_from_inside_the_assembly_fails() {
        for register in (0..16).filter(|&register| register != RIP) {
            let fails = |rip| matches!(with_one_sample(rip, register), Err(Stop::Failed(_)));
            assert_eq!([99, 100, 199, 200].map(fails), [false, true, true, false]);
        }
        assert!(with_one_sample(99, 0).unwrap().starts_with("20 of 21 samples"));
        assert!(matches!(Tally::default().judge(), Err(Stop::Skipped(_))));
    }
}
