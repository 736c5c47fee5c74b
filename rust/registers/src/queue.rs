//! Collects steps into slices that are short enough to run with interrupts off, and sees each
//! slice through.

use crate::layout::{Routine, Step, Workspace, PUBLIC_BYTES, SIEVE_PRIMES, STEPS};
use crate::{Host, Slice};
use core::marker::PhantomData;
use core::ops::Range;
use tinkey_core::Error;

/// The most work in one slice, counted in products of two tiles. One takes 100 to 200 cycles.
const SLICE_COST: usize = 2400;

/// How many slices in a row may be abandoned before their first step ends.
const MAX_STALLS: u32 = 100;

/// An estimate of a step's time, in the unit of [`SLICE_COST`].
fn cost(step: &Step) -> usize {
    let tiles = usize::from(step.tiles);
    match step.routine {
        Routine::Square
        | Routine::Multiply
        | Routine::SquareVaes
        | Routine::MultiplyVaes
        | Routine::Product => 2 * tiles * (tiles + 1),
        Routine::Windows => 48 * (step.extra >> 16) as usize,
        Routine::Compress => 8 * step.extra as usize,
        // These three by the dearest curve, P-384.
        Routine::Comb => 1800,
        Routine::Ladder => 30 * usize::from((step.extra >> 16) as u8),
        Routine::Divide => 500,
        Routine::Select => 1 + 2 * tiles,
        Routine::Unwrap | Routine::Wrap | Routine::Draw => 40 + 8 * tiles,
        Routine::Sieve => SIEVE_PRIMES / 3 * tiles,
        _ => 1 + tiles,
    }
}

/// The steps that have not run yet.
///
/// The first failure sticks: later steps are dropped, and [`Queue::run`] reports it.
pub(crate) struct Queue<'a> {
    pub(crate) host: &'a mut dyn Host,
    workspace: &'a mut Workspace,
    steps: usize,
    cost: usize,
    public_used: usize,
    state: Result<(), Error>,
}

impl<'a> Queue<'a> {
    /// Starts an operation, under a sealing key of its own.
    pub(crate) fn new(host: &'a mut dyn Host, workspace: &'a mut Workspace) -> Self {
        let frame = &mut workspace.frame;
        host.fill_fresh(&mut frame.fresh);
        frame.fresh[0] = 0;
        frame.count = u128::from(host.next_count()).to_le_bytes();
        frame.counter = [0; 16];
        Self { host, workspace, steps: 0, cost: 0, public_used: 0, state: Ok(()) }
    }

    pub(crate) fn fail(&mut self, error: Error) {
        self.state = self.state.and(Err(error));
    }

    /// Queues a step. If the slice is full, runs that first.
    #[inline]
    pub(crate) fn push(&mut self, step: Step) {
        let cost = cost(&step);
        if self.steps == STEPS || self.cost + cost > SLICE_COST {
            self.flush();
        }
        self.workspace.steps[self.steps] = step;
        self.steps += 1;
        self.cost += cost;
    }

    /// Sets aside `len` zeroed public bytes for the next step. They last until the next call.
    pub(crate) fn reserve(&mut self, len: usize) -> Range<usize> {
        if self.public_used + len > PUBLIC_BYTES {
            if self.steps > 0 {
                self.flush();
            }
            self.public_used = 0;
        }
        let range = self.public_used..self.public_used + len;
        self.public_used = range.end;
        self.public(range.clone()).fill(0);
        range
    }

    pub(crate) fn public(&mut self, range: Range<usize>) -> &mut [u8] {
        &mut self.workspace.public[range]
    }

    /// Runs all that is queued, and returns the latest verdict.
    pub(crate) fn run(&mut self) -> Result<bool, Error> {
        self.workspace.frame.verdict = 0;
        self.flush();
        self.state.map(|()| self.workspace.frame.verdict == 1)
    }

    #[cold]
    fn flush(&mut self) {
        self.state = self.state.and_then(|()| self.run_slice());
        self.steps = 0;
        self.cost = 0;
    }

    fn run_slice(&mut self) -> Result<(), Error> {
        let frame = &mut self.workspace.frame;
        frame.next = Workspace::STEPS as u32;
        frame.end = frame.next + (self.steps * size_of::<Step>()) as u32;
        let mut stalls = 0;
        while stalls < MAX_STALLS {
            const UNCHECKED: u32 = u32::MAX;
            let start = self.workspace.frame.next;
            self.workspace.frame.key_is_right = UNCHECKED;
            self.host.run(Slice { workspace: self.workspace, borrow: PhantomData })?;
            let frame = &self.workspace.frame;
            match frame.key_is_right {
                0 => return Err(Error::MasterKeyLost),
                1 if frame.next == frame.end => return Ok(()),
                _ if frame.next == start => stalls += 1,
                _ => stalls = 0,
            }
        }
        Err(Error::NmiStorm)
    }
}
