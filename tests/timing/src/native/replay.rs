//! Makes a subject of an operation, with each of its slices as a part.
//!
//! A long request spans many changes of a virtual machine's speed, and is nearly always interrupted.
//! So the classes take turns slice by slice, and each slice is compared with its like.

use super::leak;
use super::tape::Tape;
use crate::sampling::Subject;
use fastrand::Rng;
use std::slice::Chunks;

/// Something that the assembly does with two classes of input.
pub trait Operation {
    /// A new input of class 0 or 1. All inputs are equally long.
    fn input(&self, class: usize, rng: &mut Rng) -> Vec<u8>;

    /// Runs on `tape`, and checks that the outcome is of the expected kind.
    fn record(&self, input: &[u8], tape: &mut Tape);

    /// How many bytes at the start of an input the planted leak depends on, and the width in bytes
    /// of the numbers that it works on.
    fn leak_sizes(&self) -> (usize, usize);
}

pub struct Replay<O> {
    operation: O,
    tape: Tape,
    /// Of each input of the batch, for the planted leak.
    secrets: Vec<Vec<u8>>,
}

impl<O> Replay<O> {
    pub fn new(operation: O, tape: Tape) -> Self {
        Self { operation, tape, secrets: Vec::new() }
    }

    fn slices(&self) -> usize {
        self.tape.len() / self.secrets.len()
    }
}

impl<O: Operation> Subject for Replay<O> {
    fn input(&mut self, class: usize, rng: &mut Rng) -> Vec<u8> {
        self.operation.input(class, rng)
    }

    fn load(&mut self, inputs: Chunks<'_, u8>) -> usize {
        self.tape.clear();
        self.secrets.clear();
        let mut counts = Vec::new();
        for input in inputs {
            let before = self.tape.len();
            self.operation.record(input, &mut self.tape);
            counts.push(self.tape.len() - before);
            self.secrets.push(input[..self.operation.leak_sizes().0].to_vec());
        }
        assert!(counts.iter().all(|&count| count == counts[0]), "the slices differ: {counts:?}");
        self.slices()
    }

    fn time(&mut self, input: usize, slice: usize) -> i64 {
        self.tape.time(input * self.slices() + slice)
    }

    fn time_leak(&self, input: usize) -> i64 {
        leak::time(&self.secrets[input], self.operation.leak_sizes().1)
    }
}
