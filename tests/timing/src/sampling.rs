//! Takes samples so that nothing but the bytes of an input depends on its class.

use crate::statistics::{delayed, Part, Sample};
use fastrand::Rng;
use std::slice::Chunks;
use std::time::{Duration, Instant};

/// How many inputs are prepared at once. Half of them are of each class.
const BATCH: std::ops::RangeInclusive<usize> = 8..=32;
/// A batch is twice as large as the last, until one takes this long.
const BATCH_TIME: Duration = Duration::from_millis(20);
/// How many samples of each part a batch gives for each of its inputs.
const DRAWS: usize = 4;

/// Code whose time must not depend on the class of its input. Only `input` learns the class.
pub trait Subject {
    /// A new input of class 0 or 1. All inputs are equally long.
    fn input(&mut self, class: usize, rng: &mut Rng) -> Vec<u8>;

    /// Takes a batch of inputs, and returns how many parts of the code are timed separately.
    fn load(&mut self, inputs: Chunks<'_, u8>) -> usize;

    /// Runs one part on one input of the batch, always at the same address, and returns its ticks.
    fn time(&mut self, input: usize, part: usize) -> i64;

    /// Runs the whole planted leak on the input that was just timed, and returns its ticks.
    fn time_leak(&self, input: usize) -> i64;
}

/// The samples of a subject.
#[derive(Default)]
pub struct Series {
    /// The code as it is.
    pub real: Vec<Part>,
    /// For each of those samples, the planted leak.
    pub leak: Vec<Part>,
}

impl Series {
    /// How many samples there are of each part.
    pub fn len(&self) -> usize {
        self.real.first().map_or(0, Vec::len)
    }

    /// The same samples as they would be with the planted leak in the code.
    pub fn control(&self) -> Vec<Part> {
        delayed(&self.real, |part, index| self.leak[part][index].ticks)
    }

    /// Adds batches until there are `enough` samples.
    pub fn extend(
        &mut self,
        subject: &mut dyn Subject,
        rng: &mut Rng,
        enough: impl Fn(&Self) -> bool,
    ) {
        let mut size = *BATCH.start();
        loop {
            let start = Instant::now();
            self.add_batch(subject, size, rng);
            if enough(self) {
                return;
            }
            if start.elapsed() < BATCH_TIME {
                size = (2 * size).min(*BATCH.end());
            }
        }
    }

    fn add_batch(&mut self, subject: &mut dyn Subject, size: usize, rng: &mut Rng) {
        let mut classes: Vec<_> = (0..size).map(|index| index % 2).collect();
        rng.shuffle(&mut classes);
        let inputs: Vec<_> = classes.iter().map(|&class| subject.input(class, rng)).collect();
        assert!(inputs.iter().all(|input| input.len() == inputs[0].len()));
        let parts = subject.load(inputs.concat().chunks(inputs[0].len()));
        if self.real.is_empty() {
            (self.real, self.leak) = (vec![Vec::new(); parts], vec![Vec::new(); parts]);
        }
        assert_eq!(parts, self.real.len());

        for part in 0..parts {
            // As the classes are equally common, each draw is a fair toss between them.
            let draws: Vec<_> = (0..DRAWS * size).map(|_| rng.usize(..size)).collect();
            let time = |&input: &usize| (subject.time(input, part), subject.time_leak(input));
            let times: Vec<_> = draws.iter().map(time).collect();
            for (input, (ticks, leak)) in draws.into_iter().zip(times) {
                self.real[part].push(Sample { class: classes[input], ticks });
                self.leak[part].push(Sample { class: classes[input], ticks: leak });
            }
        }
    }
}
