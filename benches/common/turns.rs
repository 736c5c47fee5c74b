//! Comparing contenders that take short turns. A machine's speed drifts, so a ratio is taken within
//! each round, and the median of those is reported.

use std::hint::black_box;
use std::time::{Duration, Instant};

/// One contender. It times the given number of operations.
pub type Timer = Box<dyn FnMut(u32) -> Duration>;

/// The contender that repeats `operation` on this thread.
pub fn timer<T>(mut operation: impl FnMut() -> T + 'static) -> Timer {
    Box::new(move |count| {
        let start = Instant::now();
        (0..count).for_each(|_| drop(black_box(operation())));
        start.elapsed()
    })
}

/// How contenders take turns.
#[derive(Clone, Copy)]
pub struct Pace {
    /// How many turns each contender has.
    pub rounds: usize,
    /// About how long a turn is, unless one operation takes longer.
    pub turn: Duration,
}

impl Pace {
    /// For work on a single thread.
    pub const SHORT: Self = Self { rounds: 101, turn: Duration::from_millis(10) };
    /// For work on several threads, which the scheduler may take milliseconds to spread out.
    pub const LONG: Self = Self { rounds: 31, turn: Duration::from_millis(100) };

    /// The rates of `contenders`, in the same order.
    pub fn measure(self, mut contenders: Vec<Timer>) -> Vec<Rates> {
        let counts: Vec<_> = contenders.iter_mut().map(|time| self.count_for(time)).collect();
        let mut rates = vec![Rates(Vec::new()); contenders.len()];
        for _ in 0..self.rounds {
            for ((time, &count), rates) in contenders.iter_mut().zip(&counts).zip(&mut rates) {
                rates.0.push(f64::from(count) / time(count).as_secs_f64());
            }
        }
        rates
    }

    /// How many operations fill a turn. Finding that out also warms the contender up.
    fn count_for(self, time: &mut Timer) -> u32 {
        let mut count = 1;
        for _ in 0..4 {
            let estimate = f64::from(count) * self.turn.div_duration_f64(time(count));
            // An interruption makes an estimate too small, so the largest is the best.
            count = count.max(estimate.ceil() as u32);
        }
        count
    }
}

/// A contender's operations per second, in each round.
#[derive(Clone)]
pub struct Rates(Vec<f64>);

impl Rates {
    /// The median rate.
    pub fn per_second(&self) -> f64 {
        median(self.0.clone())
    }

    /// The median ratio of this rate to `other`'s.
    pub fn ratio_to(&self, other: &Self) -> f64 {
        median(self.0.iter().zip(&other.0).map(|(ours, theirs)| ours / theirs).collect())
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
