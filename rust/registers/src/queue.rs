//! Collects steps into slices that are short enough to run with interrupts off, and sees each
//! slice through.

use crate::features::Features;
use crate::host::{Host, Slice};
use crate::layout::Layout;
use crate::parity::{self, Open};
use crate::place::Bytes;
use crate::step::{typed, Typed, Valid};
use crate::workspace::{Block, Control, Cursor, Parity, Workspace, PARITY_CHUNK, STEPS};
use core::hint::black_box;
use tinkey_core::Error;

/// The most work in one slice, in the unit of [`Valid::cost`].
const SLICE_COST: usize = 2400;

/// How many slices in a row may be abandoned before their first step ends.
const MAX_STALLS: u32 = 100;

/// The steps that have not run yet.
///
/// The first failure sticks: later steps are dropped, and [`Queue::run`] reports it.
pub(crate) struct Queue<'a> {
    pub(crate) host: &'a mut dyn Host,
    workspace: &'a mut Workspace<[u8]>,
    layout: &'static Layout,
    features: Features,
    steps: usize,
    cost: usize,
    /// The public bytes that no queued step uses.
    unused: Bytes,
    state: Result<(), Error>,
}

impl<'a> Queue<'a> {
    /// Starts an operation, under a sealing key of its own. It fails unless the layout fits the
    /// workspace, and then has the empty one.
    pub(crate) fn new(
        host: &'a mut dyn Host,
        workspace: &'a mut Workspace<[u8]>,
        layout: &'static Layout,
    ) -> Self {
        let fits = layout.body_len() <= workspace.body.len();
        let (layout, state) =
            if fits { (layout, Ok(())) } else { (&Layout::EMPTY, Err(Error::Fault)) };
        let control = &mut workspace.control;
        host.fill_fresh(&mut control.fresh);
        control.fresh[0] = 0;
        control.count = u128::from(host.next_count()).to_le_bytes();
        (control.counter, control.counter_at_exit) = ([0; 16], 0);
        (control.refused, control.verdict) = (0, 0);
        let covered = &mut workspace.body[Bytes::covered(layout).range()];
        covered.fill(0);
        control.parity = Parity {
            value: parity::of(&control.fresh, 0) ^ parity::of(&control.count, 0),
            state: if covered.is_empty() { Parity::UNUSED } else { Parity::CLOSED },
        };
        let (features, unused) = (host.features(), Bytes::all(layout));
        control.allow(features);
        Self { host, workspace, layout, features, steps: 0, cost: 0, unused, state }
    }

    pub(crate) fn layout(&self) -> &'static Layout {
        self.layout
    }

    pub(crate) fn features(&self) -> Features {
        self.features
    }

    /// Whether a step could not be queued, or a slice failed.
    pub(crate) fn has_failed(&self) -> bool {
        self.state.is_err()
    }

    pub(crate) fn fail(&mut self, error: Error) {
        self.state = self.state.and(Err(error));
    }

    /// Queues a step, or fails the operation if the step breaks a rule of its routine.
    #[inline]
    pub(crate) fn push(&mut self, step: impl Typed) {
        self.push_checked(step.check(self.features).as_ref());
    }

    /// As [`Queue::push`], for a step that has been checked already. If the slice is full, runs that
    /// first.
    #[inline]
    pub(crate) fn push_checked(&mut self, step: Option<&Valid>) {
        let Some(valid) = step else {
            return self.fail(Error::Fault);
        };
        if self.steps >= STEPS || self.cost + valid.cost() > SLICE_COST {
            self.flush();
        }
        self.workspace.steps[self.steps] = valid.step().0;
        self.steps += 1;
        self.cost += valid.cost();
    }

    /// Queues the step that fails the operation if a bit of its workspace has flipped so far.
    pub(crate) fn check_parity(&mut self) {
        let layout = &Bytes::covered(self.layout);
        self.push(typed::CheckParity { chunks: layout.len() / PARITY_CHUNK, layout });
    }

    /// Sets aside `len` zeroed public bytes for the next step. They last until the next call.
    pub(crate) fn reserve(&mut self, len: usize) -> Result<Bytes, Error> {
        self.stage(len, |_| ())
    }

    /// As [`Queue::reserve`], and lets `write` fill them in.
    #[inline]
    pub(crate) fn stage(&mut self, len: usize, write: impl Fn(&mut [u8])) -> Result<Bytes, Error> {
        let bytes = self.take(len)?;
        self.fill(&bytes, |contents| {
            contents.fill(0);
            write(contents);
        });
        Ok(bytes)
    }

    /// Lets `fill` write all of `bytes`.
    #[inline]
    pub(crate) fn fill(&mut self, bytes: &Bytes, fill: impl Fn(&mut [u8])) {
        fill(&mut self.open(bytes));
        // A bit that flipped while the bytes were open has gone into the parity. Writing them once more
        // undoes the flip, and so leaves the parity wrong.
        if self.layout.covered() > 0 {
            fill(black_box(&mut self.workspace.body[bytes.range()]));
        }
    }

    /// Copies `data` to public bytes, with zeros up to a whole block. They start with `spare` more bytes for
    /// a step to write, which are not zeroed.
    pub(crate) fn copy_in(&mut self, spare: usize, data: &[u8]) -> Result<Bytes, Error> {
        let len = data.len().next_multiple_of(size_of::<Block>());
        let mut bytes = self.take(spare + len)?;
        let mut open = self.open(&bytes.part(spare, len));
        let (start, padding) = open.split_at_mut(data.len());
        start.copy_from_slice(data);
        padding.fill(0);
        Ok(bytes)
    }

    /// Lets the next `len` public bytes that are set aside last together, and start on a cache line.
    pub(crate) fn make_room(&mut self, len: usize) -> Result<(), Error> {
        const LINE: usize = align_of::<Workspace>();
        self.require(len + LINE)?;
        self.unused.take(self.unused.offset().wrapping_neg() % LINE);
        Ok(())
    }

    fn take(&mut self, len: usize) -> Result<Bytes, Error> {
        self.require(len).map(|()| self.unused.take(len))
    }

    /// If fewer than `len` public bytes are unused, ends the slice and starts on them anew.
    fn require(&mut self, len: usize) -> Result<(), Error> {
        if len > self.unused.len() {
            if self.steps > 0 {
                self.flush();
            }
            self.unused = Bytes::all(self.layout);
        }
        (len <= self.unused.len()).then_some(()).ok_or(Error::Fault)
    }

    /// The public bytes that the layout keeps for the whole operation.
    pub(crate) fn kept(&self) -> Bytes {
        Bytes::kept(self.layout)
    }

    /// The contents of reserved bytes.
    pub(crate) fn public(&self, bytes: &Bytes) -> &[u8] {
        &self.workspace.body[bytes.range()]
    }

    /// The same, for writing.
    pub(crate) fn open(&mut self, bytes: &Bytes) -> Open<'_> {
        let Workspace { control, body, .. } = &mut *self.workspace;
        Open::new(&mut body[bytes.range()], bytes.range().start, &mut control.parity)
    }

    /// Runs all that is queued, and returns the latest verdict.
    pub(crate) fn run(&mut self) -> Result<bool, Error> {
        let control = &mut self.workspace.control;
        control.parity.value ^= u64::from(core::mem::take(&mut control.verdict));
        self.flush();
        self.state.map(|()| self.workspace.control.verdict == 1)
    }

    /// As [`Queue::run`], if a queued step writes the public `bytes`, which the assembly leaves out of
    /// the parity.
    pub(crate) fn run_writing(&mut self, bytes: &Bytes) -> Result<(), Error> {
        core::mem::forget(self.open(bytes));
        let result = self.run();
        core::mem::forget(self.open(bytes));
        result.map(drop)
    }

    #[cold]
    fn flush(&mut self) {
        self.state = self.state.and_then(|()| self.run_slice());
        self.steps = 0;
        self.cost = 0;
    }

    /// Calls the assembly until it has finished every step. An NMI can end a call early.
    fn run_slice(&mut self) -> Result<(), Error> {
        let all = Cursor::new(Workspace::STEPS, self.steps);
        let finished = Cursor::new(all.end as usize, 0);
        self.workspace.control.cursor = all;
        let mut stalls = 0;
        while stalls < MAX_STALLS {
            let start = self.workspace.control.cursor;
            let control = &mut self.workspace.control;
            // The assembly checks this too, but an NMI at its very start would skip that.
            if !control.counter.starts_with(&control.counter_at_exit.to_le_bytes()) {
                return Err(Error::Fault);
            }
            control.key_is_right = Control::UNCHECKED;
            self.host.run(Slice::new(self.workspace, self.features))?;
            let control = &self.workspace.control;
            if control.key_is_right == 0 {
                return Err(Error::MasterKeyLost);
            }
            if control.refused != 0 {
                return Err(Error::Fault);
            }
            if control.key_is_right == 1 && control.cursor == finished {
                return Ok(());
            }
            stalls = if control.cursor == start { stalls + 1 } else { 0 };
        }
        Err(Error::NmiStorm)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::Needs;
    use core::cell::Cell;
    use tinkey_core::VaultId;

    struct Idle;

    impl Host for Idle {
        fn vault(&self) -> VaultId {
            VaultId::default()
        }

        fn run(&mut self, _: Slice<'_>) -> Result<(), Error> {
            Err(Error::Locked)
        }

        fn fill_fresh(&mut self, _: &mut [u8]) {}

        fn next_count(&mut self) -> u64 {
            0
        }
    }

    #[test]
    fn a_bit_that_flips_while_bytes_are_staged_leaves_the_parity_wrong() {
        const LAYOUT: Layout =
            Layout::new(Needs { public_bytes: 64, keeps_parity: true, ..Needs::NOTHING });
        let is_right = |flipped_write| {
            let (mut host, mut workspace, writes) = (Idle, Workspace::new(), Cell::new(0));
            let staged = Queue::new(&mut host, &mut workspace, &LAYOUT).stage(64, |bytes| {
                bytes[9] = 6 ^ u8::from(writes.replace(writes.get() + 1) == flipped_write);
            });
            assert!(staged.is_ok());
            workspace.control.parity.value == parity::of(&workspace.body, 0)
        };
        assert_eq!([0, 1, 2].map(is_right), [false, false, true]);
    }
}
