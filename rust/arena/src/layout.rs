//! The arena, as both the module and `entry.s` see it.

use crate::job::{Job, Output, Posted};
use core::mem::offset_of;
use core::ops::Range;
use tinkey_core::Error;

/// What `tinkey_arena_run` returns unless a transaction aborted. Then it returns RTM's status.
pub const COMPLETED: u32 = u32::MAX;

/// The second argument of `tinkey_arena_run`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Mode {
    /// The mode of copker, which fills the L1 cache with the arena first.
    Cached = 0,
    /// The mode of tsx, which runs between XBEGIN and XEND.
    Transaction = 1,
}

/// All the memory that an operation writes. It starts as zeros.
///
/// It is aligned to its size, so the stack pointer alone leads to it, even once an NMI has zeroed
/// every other register.
#[repr(C, align(32768))]
pub struct Arena {
    /// Nothing touches this, unless the stack overflows the guard too.
    slack: [u8; 12 << 10],
    /// This stays zero unless the stack has overflowed, which is how an overflow is noticed.
    guard: [u8; 2 << 10],
    /// The only place for secrets.
    stack: [u8; 13 << 10],
    /// The caller's stack pointer.
    link: u64,
    /// The length of the output, a negated error number, or zero if an NMI cut the run short.
    outcome: i64,
    pub(crate) pad: [u8; 32],
    pub(crate) output: Output,
    pub(crate) job: Posted,
}

const _: () = assert!(size_of::<Arena>() == align_of::<Arena>());
// Of L1's eight ways, this leaves two for the constants and one for the caller's stack.
const _: () = assert!(size_of::<Arena>() - Arena::GUARD.start <= 5 * 4096);

impl Arena {
    /// The offsets of the guard.
    pub const GUARD: Range<usize> = offset_of!(Self, guard)..offset_of!(Self, stack);
    /// The offsets of the stack.
    pub const STACK: Range<usize> = offset_of!(Self, stack)..offset_of!(Self, link);
    /// The offsets of all that is public: the job and its result.
    pub const MAILBOX: Range<usize> = offset_of!(Self, link)..size_of::<Self>();

    /// Prepares a run. The master key is the debug registers XOR `pad`.
    pub fn post(&mut self, job: &Job<'_>, pad: &[u8; 32]) -> Result<(), Error> {
        self.job.set(job)?;
        self.pad = *pad;
        Ok(())
    }

    /// Takes the result, and leaves only zeros. It gives `None` if the run did not get to its end.
    pub fn collect(&mut self, output: &mut [u8]) -> Option<Result<usize, Error>> {
        let result = (self.outcome != 0).then(|| self.result(output));
        (self.link, self.outcome, self.pad) = (0, 0, [0; 32]);
        self.output.fill(0);
        self.job = Posted::EMPTY;
        result
    }

    fn result(&self, output: &mut [u8]) -> Result<usize, Error> {
        let failure = || Error::from_errno(-self.outcome as i32).unwrap_or(Error::Fault);
        let len = usize::try_from(self.outcome).map_err(|_| failure())?;
        let result = self.output.get(..len).ok_or(Error::Fault)?;
        output.get_mut(..len).ok_or(Error::OutputTooSmall)?.copy_from_slice(result);
        Ok(len)
    }
}
