//! Records the workspace before each slice of a request, and times slices from that record.
//!
//! So only the assembly is timed. The Rust code between slices sees only public values, such as
//! results, and its time may depend on them.

use super::wrap::MASTER_KEY;
use crate::clock;
use fastrand::Rng;
use tinkey_abi::MAX_OUTPUT;
use tinkey_core::{Backend, Error, Request, VaultId};
use tinkey_engine::{Features, Native};
use tinkey_oracle::master;
use tinkey_registers::step::Step;
use tinkey_registers::workspace::{Control, Cursor, Entry};
use tinkey_registers::{workspace_size, Host, LargeWorkspace, Registers, Slice, Workspace};

/// The slices that have been recorded, numbered from 0.
pub struct Tape {
    cpu: Cpu,
    /// Every slice runs here.
    workspace: Box<LargeWorkspace>,
    /// The start of the workspace before each slice. The first `len` are in use.
    frames: Vec<Vec<u8>>,
    len: usize,
}

struct Cpu {
    native: Native,
    path: Features,
    fresh: Rng,
}

impl Tape {
    pub fn new(path: Features, rng: &mut Rng) -> Self {
        let native = Native::new(&MASTER_KEY, master::vault_of(&MASTER_KEY)).expect("a usable CPU");
        let cpu = Cpu { native, path, fresh: rng.fork() };
        Self { cpu, workspace: Box::default(), frames: Vec::new(), len: 0 }
    }

    /// How many slices there are.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// Performs a request, and records its slices.
    pub fn request(&mut self, operation: u32, key: &[u8], input: &[u8]) -> Result<Vec<u8>, Error> {
        let request = Request::parse(operation, key, input).expect("a valid request");
        let mut output = [0; MAX_OUTPUT];
        let size = workspace_size(&request).max(size_of::<Workspace>());
        let len = self.record(size, |_| (), |backend| backend.perform(&request, &mut output))?;
        Ok(output[..len].to_vec())
    }

    /// Runs and records one slice of `steps`, with `bytes` at the offset `at` in the workspace.
    /// Returns what lies there afterwards.
    ///
    /// # Safety
    ///
    /// The steps must fit the queue, keep their routines' rules, and need no more than this path.
    /// The bytes must lie in the workspace's body.
    pub unsafe fn steps(&mut self, steps: &[Step], at: usize, bytes: &[u8]) -> Vec<u8> {
        // SAFETY: the slice lends its workspace, and the caller vouches for the sizes.
        let fill = |slice: &Slice<'_>| unsafe {
            let workspace = slice.as_mut_ptr();
            let queue = workspace.byte_add(Workspace::STEPS).cast::<Entry>();
            steps.iter().enumerate().for_each(|(index, step)| queue.add(index).write(step.0));
            (*control(slice)).cursor = Cursor::new(Workspace::STEPS, steps.len());
            workspace.cast::<u8>().add(at).copy_from(bytes.as_ptr(), bytes.len());
        };
        self.record(size_of::<Workspace>(), fill, |backend| backend.check_master_key())
            .expect("the steps ran");
        let start = (&raw const *self.workspace).cast::<u8>();
        // SAFETY: the body is an array of bytes, and the caller vouches for the range.
        unsafe { std::slice::from_raw_parts(start.add(at), bytes.len()) }.to_vec()
    }

    /// Runs a recorded slice again, and returns its ticks.
    pub fn time(&mut self, index: usize) -> i64 {
        let (frame, mut ticks) = (&self.frames[..self.len][index], 0);
        // SAFETY: the slice lends its workspace. The frame is one that has run on this path before.
        let before = &mut |slice: &Slice<'_>| unsafe {
            slice.as_mut_ptr().cast::<u8>().copy_from(frame.as_ptr(), frame.len())
        };
        let host = &mut Hooked { cpu: &mut self.cpu, before, ticks: &mut ticks };
        Registers::new(host, &mut *self.workspace).check_master_key().expect("the slice ran");
        ticks
    }

    /// Does `work`, and records `size` bytes of the workspace before each slice, as `edit` leaves them.
    fn record<T>(
        &mut self,
        size: usize,
        edit: impl Fn(&Slice<'_>),
        work: impl FnOnce(&mut Registers<'_, Hooked<'_>>) -> T,
    ) -> T {
        let before = &mut |slice: &Slice<'_>| {
            edit(slice);
            self.frames.resize_with(self.frames.len().max(self.len + 1), Vec::new);
            let frame = &mut self.frames[self.len];
            frame.resize(size.min(slice.size()), 0);
            // SAFETY: the slice lends its workspace, which is plain data.
            unsafe { slice.as_mut_ptr().cast::<u8>().copy_to(frame.as_mut_ptr(), frame.len()) };
            self.len += 1;
        };
        let host = &mut Hooked { cpu: &mut self.cpu, before, ticks: &mut 0 };
        work(&mut Registers::new(host, &mut *self.workspace))
    }
}

fn control(slice: &Slice<'_>) -> *mut Control {
    slice.as_mut_ptr().wrapping_byte_add(Workspace::CONTROL).cast()
}

/// A host that lets `before` read or replace each slice. Only the backend can make a [`Slice`], so
/// the empty one of `check_master_key` carries those that do not come from a request.
struct Hooked<'a> {
    cpu: &'a mut Cpu,
    before: &'a mut dyn FnMut(&Slice<'_>),
    /// Takes the time of the latest slice.
    ticks: &'a mut i64,
}

impl Host for Hooked<'_> {
    fn vault(&self) -> VaultId {
        self.cpu.native.vault()
    }

    fn run(&mut self, slice: Slice<'_>) -> Result<(), Error> {
        // SAFETY: the slice lends its workspace, and the assembly is not running.
        let end = unsafe { (*control(&slice)).cursor.end };
        (self.before)(&slice);
        *self.ticks = clock::time(|| self.cpu.native.run(&slice)).0;
        // SAFETY: as above.
        let control = unsafe { &mut *control(&slice) };
        assert_eq!((control.cursor.left, control.refused), (0, 0), "every step has run");
        // The backend expects the end of its own steps.
        control.cursor = Cursor::new(end as usize, 0);
        Ok(())
    }

    fn fill_fresh(&mut self, bytes: &mut [u8]) {
        self.cpu.fresh.fill(bytes);
    }

    fn next_count(&mut self) -> u64 {
        self.cpu.fresh.u64(..)
    }

    fn features(&self) -> Features {
        self.cpu.path
    }
}
