//! Welch's t-test on cropped samples, after "Dude, is my code constant time?".
//!
//! Each sample's class is an independent toss of a coin. So unless the class affects the time, no
//! function of a sample's time and of those before it can tell the classes apart, whatever the noise.

use fastrand::Rng;

/// The |t| above which the classes count as different. Chance gives it once in 150,000 tests.
pub const THRESHOLD: f64 = 4.5;

/// The percentages of the samples that the crops keep.
const KEPT: [usize; 6] = [100, 98, 90, 75, 50, 25];
/// How many earlier samples show the machine's present speed.
const HISTORY: usize = 3;
/// With fewer samples of a class than this, t is too far from normal to be used.
const FEWEST: f64 = 20.0;

/// One measurement.
#[derive(Clone, Copy)]
pub struct Sample {
    /// 0 or 1.
    pub class: usize,
    pub ticks: i64,
}

/// The samples of one part of the code, such as a slice, in the order in which they were taken.
pub type Part = Vec<Sample>;

/// One way to look at the samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct View {
    /// One part, or else all together.
    part: Option<usize>,
    /// Whether each time is taken relative to those just before it. That removes the drift of a
    /// virtual machine's speed. The crop then keeps the times nearest to zero, and not the lowest.
    levelled: bool,
    kept: usize,
}

/// The outcome of one t-test.
#[derive(Clone, Copy, Debug)]
pub struct Score {
    pub view: View,
    /// Positive if class 1 is the slower.
    pub t: f64,
}

impl Score {
    pub fn is_significant(&self) -> bool {
        self.t.abs() > THRESHOLD
    }

    /// Whether `fresh` samples differ in the same direction, in the same part or in all together.
    pub fn recurs_in(&self, fresh: &[Part]) -> bool {
        let mut like = scores(fresh).filter(|new| [self.view.part, None].contains(&new.view.part));
        like.any(|new| new.t * self.t.signum() > THRESHOLD)
    }
}

/// The score of the view in which the classes differ most.
pub fn strongest(parts: &[Part]) -> Score {
    largest(scores(parts))
}

/// As [`strongest`], among the views of all parts together. Those are too few for chance to matter.
pub fn strongest_overall(parts: &[Part]) -> Score {
    largest(scores(parts).filter(|score| score.view.part.is_none()))
}

fn largest(scores: impl Iterator<Item = Score>) -> Score {
    scores.max_by(|a, b| a.t.abs().total_cmp(&b.t.abs())).expect("there are views")
}

/// The parts' scores are independent, so their sum over the root of their number is a score too.
fn scores(parts: &[Part]) -> impl Iterator<Item = Score> {
    let each: Vec<Vec<_>> = parts
        .iter()
        .enumerate()
        .map(|(part, samples)| scores_of(part, samples).collect())
        .collect();
    let overall = each[0].iter().enumerate().map(|(index, first)| Score {
        view: View { part: None, ..first.view },
        t: each.iter().map(|scores| scores[index].t).sum::<f64>() / (each.len() as f64).sqrt(),
    });
    overall.collect::<Vec<_>>().into_iter().chain(each.into_iter().flatten())
}

fn scores_of(part: usize, samples: &[Sample]) -> impl Iterator<Item = Score> {
    let forms = [(false, samples.to_vec()), (true, level(samples))];
    forms.into_iter().flat_map(move |(levelled, all)| {
        let mut sizes: Vec<_> = all.iter().map(|sample| sample.ticks.abs()).collect();
        sizes.sort_unstable();
        KEPT.map(|kept| {
            let limit = sizes.get(all.len() * kept / 100).copied().unwrap_or(i64::MAX);
            let t = welch(all.iter().filter(|sample| sample.ticks.abs() <= limit));
            Score { view: View { part: Some(part), levelled, kept }, t }
        })
    })
}

/// Takes from each time the median of those just before it. Later times are left out, since a
/// sample's class may lawfully affect them, through what its planted leak leaves in the CPU.
fn level(samples: &[Sample]) -> Vec<Sample> {
    let levelled = samples.windows(HISTORY + 1).map(|window| {
        let mut history: [_; HISTORY] = std::array::from_fn(|index| window[index].ticks);
        history.sort_unstable();
        Sample { ticks: window[HISTORY].ticks - history[HISTORY / 2], ..window[HISTORY] }
    });
    levelled.collect()
}

fn welch<'a>(samples: impl Iterator<Item = &'a Sample>) -> f64 {
    // The sums are exact, so that a small variance survives a large mean.
    let mut sums = [(0i128, 0i128, 0i128); 2];
    for sample in samples {
        let ((count, sum, squares), ticks) = (&mut sums[sample.class], i128::from(sample.ticks));
        (*count, *sum, *squares) = (*count + 1, *sum + ticks, *squares + ticks * ticks);
    }
    if sums.iter().any(|&(count, ..)| (count as f64) < FEWEST) {
        return 0.0;
    }
    let [(mean_0, error_0), (mean_1, error_1)] = sums.map(|(count, sum, squares)| {
        let variance = (count * squares - sum * sum) as f64 / (count * (count - 1)) as f64;
        (sum as f64 / count as f64, variance / count as f64)
    });
    if mean_0 == mean_1 {
        return 0.0;
    }
    (mean_1 - mean_0) / (error_0 + error_1).sqrt()
}

/// Adds to each sample its part's share of a delay of the whole. `delay` is given the numbers of the
/// part and of the sample.
///
/// Each share is in proportion to the part's time. It is rounded down to the clock's step, or it would
/// give itself away by times that the clock never shows.
pub fn delayed(parts: &[Part], delay: impl Fn(usize, usize) -> i64) -> Vec<Part> {
    let medians: Vec<_> = parts.iter().map(median).collect();
    let (whole, step) = (medians.iter().sum::<i64>().max(1), clock_step(parts));
    let delay_part = |(part, samples): (usize, &Part)| {
        let delay_sample = |(index, sample): (usize, &Sample)| {
            let share = delay(part, index) * medians[part] / whole;
            Sample { ticks: sample.ticks + share / step * step, ..*sample }
        };
        samples.iter().enumerate().map(delay_sample).collect()
    };
    parts.iter().enumerate().map(delay_part).collect()
}

/// The smallest difference, in ticks, that the test finds in this noise, if it finds any.
///
/// The classes are drawn anew, which erases any true difference. One class is then [`delayed`], and
/// that must be found whichever class it is.
pub fn resolution(parts: &[Part], rng: &mut Rng) -> Option<i64> {
    let mut mixed = parts.to_vec();
    mixed.iter_mut().flatten().for_each(|sample| sample.class = rng.usize(..2));
    let step = clock_step(parts);
    let is_found = |steps: i64| {
        (0..2).all(|slower| {
            let delay = |part: usize, index: usize| {
                i64::from(mixed[part][index].class == slower) * steps * step
            };
            strongest_overall(&delayed(&mixed, delay)).is_significant()
        })
    };
    let mut found = (0..28).map(|power| 1 << power).find(|&steps| is_found(steps))?;
    let mut missed = found / 2;
    while found - missed > 1.max(found / 8) {
        let middle = (found + missed) / 2;
        *(if is_found(middle) { &mut found } else { &mut missed }) = middle;
    }
    Some(found * step)
}

/// The ticks that every time is a multiple of.
pub fn clock_step(parts: &[Part]) -> i64 {
    parts[0].iter().take(1000).fold(0, |step, sample| gcd(sample.ticks.abs(), step)).max(1)
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 {
        a
    } else {
        gcd(b, a % b)
    }
}

/// The median time.
pub fn median<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> i64 {
    let mut times: Vec<_> = samples.into_iter().map(|sample| sample.ticks).collect();
    let middle = times.len() / 2;
    if times.is_empty() {
        return 0;
    }
    *times.select_nth_unstable(middle).1
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Times with jitter, a speed that jumps now and then, and rare long interruptions.
    fn noisy(seed: u64, delay: i64) -> Vec<Sample> {
        let (mut rng, mut base) = (Rng::with_seed(seed), 100_000);
        let sample = |_| {
            if rng.u8(..50) == 0 {
                base = rng.i64(100_000..150_000);
            }
            let interruption = if rng.u8(..30) == 0 { rng.i64(0..8_000_000) } else { 0 };
            let class = rng.usize(..2);
            Sample { class, ticks: base + rng.i64(0..400) + interruption + class as i64 * delay }
        };
        (0..4000).map(sample).collect()
    }

    #[test]
    fn t_is_that_of_the_textbook() {
        // The means are 1 and 4, and the variances 20/19 and 4 * 40/39.
        let class = |class, pair: [i64; 2], count| {
            pair.into_iter().cycle().take(count).map(move |ticks| Sample { class, ticks })
        };
        let samples: Vec<_> = class(0, [0, 2], 20).chain(class(1, [2, 6], 40)).collect();
        let expected = 3.0 / (1.0 / 19.0 + 4.0 / 39.0f64).sqrt();
        assert!((welch(samples.iter()) - expected).abs() < 1e-9);
        assert_eq!(welch(samples[1..].iter()), 0.0, "too few samples of one class");
    }

    #[test]
    fn noise_alone_is_not_significant() {
        let parts: Vec<_> = (0..100).map(|seed| noisy(seed, 0)).collect();
        assert!(!strongest(&parts).is_significant());
    }

    #[test]
    fn a_delay_far_below_the_drift_is_found_and_recurs_only_in_its_direction() {
        let score = strongest(&[noisy(1, 60)]);
        assert!(score.t > THRESHOLD && score.view.levelled, "{score:?}");
        assert_eq!(
            [60, 0, -60].map(|delay| score.recurs_in(&[noisy(2, delay)])),
            [true, false, false]
        );
    }

    #[test]
    fn a_delay_is_found_in_one_part_of_many_and_spread_thinly_over_all() {
        let parts = |delay: fn(u64) -> i64| {
            (0..64).map(|seed| noisy(seed, delay(seed))).collect::<Vec<_>>()
        };
        for (parts, part) in
            [(parts(|part| 60 * i64::from(part == 7)), Some(7)), (parts(|_| 5), None)]
        {
            let score = strongest(&parts);
            assert!(score.is_significant() && score.view.part == part, "{score:?}");
        }
    }

    #[test]
    fn the_resolution_predicts_what_other_samples_show() {
        let parts = |seed: u64, delay| [0, 1].map(|part| noisy(2 * seed + part, delay / 2));
        let smallest = resolution(&parts(0, 0), &mut Rng::with_seed(1000)).unwrap();
        let found = |delay| {
            (1..=20).filter(|&seed| strongest(&parts(seed, delay)).is_significant()).count()
        };
        assert!(found(smallest * 3 / 2) >= 19 && found(smallest / 4) <= 1, "{smallest}");
        assert_eq!(resolution(&[noisy(0, 0)[..30].to_vec()], &mut Rng::with_seed(1000)), None);
    }
}
