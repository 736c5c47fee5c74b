//! Decides how many samples to take of one subject, and what they show.

use crate::sampling::{Series, Subject};
use crate::statistics::{
    clock_step, median, resolution, strongest, strongest_overall, Score, THRESHOLD,
};
use fastrand::Rng;
use std::time::{Duration, Instant};

/// The most turns that one subject gets.
const MOST_TURNS: usize = 12;
/// A subject gets further turns until its control reaches this |t|.
const COMFORTABLE: f64 = 2.0 * THRESHOLD;
/// A suspicion is tested on fresh samples, up to these multiples of the first ones in turn.
const CONFIRMATIONS: [usize; 4] = [2, 4, 8, 16];

type Maker = Box<dyn FnOnce(&mut Rng) -> Box<dyn Subject>>;

/// A subject with its name. It is made only if it is to be measured.
pub struct Row {
    pub name: String,
    pub subject: Maker,
}

impl Row {
    pub fn new<S: Subject + 'static>(
        name: String,
        make: impl FnOnce(&mut Rng) -> S + 'static,
    ) -> Self {
        Self { name, subject: Box::new(|rng| Box::new(make(rng))) }
    }
}

/// The time that there is for sampling.
pub struct Budget {
    /// Every subject gets one turn of this length.
    pub turn: Duration,
    /// A turn ends early once it has taken this many samples, of all parts together.
    pub samples_per_turn: usize,
    /// What is left for further turns.
    pub spare: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The control was caught, and the real code was not.
    Passed,
    /// As `Passed`, after a suspicion that fresh samples did not bear out.
    Cleared,
    /// The classes differed, and did so again in fresh samples.
    Leaks,
    /// The control was not caught, or the noise left a suspicion open.
    Inconclusive,
}

/// What was found. Times are in ticks, and the figures leave out the samples of a confirmation.
pub struct Outcome {
    pub verdict: Verdict,
    /// Of each part.
    pub samples: usize,
    pub parts: usize,
    pub median: i64,
    pub t: f64,
    pub resolution: Option<i64>,
    /// How much the planted leak sets the classes apart.
    pub planted: i64,
    pub control_t: f64,
}

pub fn run(subject: &mut dyn Subject, budget: &mut Budget, rng: &mut Rng) -> Outcome {
    let mut series = Series::default();
    let mut take_turn = |series: &mut Series| {
        let (start, before) = (Instant::now(), series.len());
        series.extend(subject, rng, |series| {
            (series.len() - before) * series.real.len() >= budget.samples_per_turn
                || start.elapsed() >= budget.turn
        });
        strongest_overall(&series.control())
    };
    let mut control = take_turn(&mut series);
    for _ in 1..MOST_TURNS {
        if control.t.abs() > COMFORTABLE || budget.spare.is_zero() {
            break;
        }
        let start = Instant::now();
        control = take_turn(&mut series);
        budget.spare = budget.spare.saturating_sub(start.elapsed());
    }

    let (score, samples) = (strongest(&series.real), series.len());
    let smallest = resolution(&series.real, rng);
    let suspicion = score.is_significant().then(|| confirm(subject, score, samples, smallest, rng));
    let verdict = match suspicion {
        Some(Verdict::Leaks) => Verdict::Leaks,
        _ if !control.is_significant() => Verdict::Inconclusive,
        _ => suspicion.unwrap_or(Verdict::Passed),
    };

    let leak = |class| median(series.leak.iter().flatten().filter(|sample| sample.class == class));
    Outcome {
        verdict,
        samples,
        parts: series.real.len(),
        median: series.real.iter().map(median).sum(),
        t: score.t.abs(),
        resolution: smallest,
        planted: (leak(1) - leak(0)).abs(),
        control_t: control.t.abs(),
    }
}

/// Tests a suspicion from `samples` with the resolution `smallest`. The machine may have grown noisier
/// since. So fresh samples clear it only once they could have shown a clearly smaller difference.
fn confirm(
    subject: &mut dyn Subject,
    suspicion: Score,
    samples: usize,
    smallest: Option<i64>,
    rng: &mut Rng,
) -> Verdict {
    let mut fresh = Series::default();
    for multiple in CONFIRMATIONS {
        fresh.extend(subject, rng, |fresh| fresh.len() >= multiple * samples);
        if suspicion.recurs_in(&fresh.real) {
            return Verdict::Leaks;
        }
        let finest = clock_step(&fresh.real);
        let enough = smallest.map_or(i64::MAX, |ticks| finest.max(ticks * 2 / 3));
        if resolution(&fresh.real, rng).is_some_and(|ticks| ticks <= enough) {
            return Verdict::Cleared;
        }
    }
    Verdict::Inconclusive
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLES_PER_TURN: usize = 20_000;

    /// A subject with made-up times. Class 1 is slower in its first `slow_runs` runs.
    struct Model {
        slow_runs: usize,
        /// How many times wider the noise is after those.
        later_noise: i64,
        planted: i64,
        classes: Vec<i64>,
        noise: Rng,
    }

    impl Subject for Model {
        fn input(&mut self, class: usize, _: &mut Rng) -> Vec<u8> {
            vec![class as u8]
        }

        fn load(&mut self, inputs: std::slice::Chunks<'_, u8>) -> usize {
            self.classes = inputs.map(|input| input[0].into()).collect();
            2
        }

        fn time(&mut self, input: usize, _: usize) -> i64 {
            self.slow_runs = self.slow_runs.saturating_sub(1);
            match self.slow_runs {
                0 => 1000 + self.noise.i64(0..200 * self.later_noise),
                _ => 1000 + self.noise.i64(0..200) + 10 * self.classes[input],
            }
        }

        fn time_leak(&self, input: usize) -> i64 {
            self.planted * self.classes[input]
        }
    }

    fn verdict(slow_runs: usize, later_noise: i64, planted: i64) -> Verdict {
        // The turn ends by its count of samples, however slow the machine is.
        let budget = &mut Budget {
            turn: Duration::MAX,
            samples_per_turn: SAMPLES_PER_TURN,
            spare: Duration::ZERO,
        };
        let model = &mut Model {
            slow_runs,
            later_noise,
            planted,
            classes: Vec::new(),
            noise: Rng::with_seed(2),
        };
        run(model, budget, &mut Rng::with_seed(1)).verdict
    }

    #[test]
    fn a_subject_passes_only_if_its_control_is_caught() {
        assert_eq!([verdict(0, 1, 10), verdict(0, 1, 0)], [Verdict::Passed, Verdict::Inconclusive]);
    }

    #[test]
    fn a_difference_is_a_leak_only_if_fresh_samples_show_it_too() {
        assert_eq!(verdict(usize::MAX, 1, 10), Verdict::Leaks);
        assert_eq!(verdict(SAMPLES_PER_TURN, 1, 10), Verdict::Cleared);
    }

    #[test]
    fn fresh_samples_that_are_too_noisy_clear_nothing() {
        assert_eq!(verdict(SAMPLES_PER_TURN + 256, 100, 10), Verdict::Inconclusive);
    }
}
