//! Arithmetic on sealed numbers. Each method finds a place for its result, and queues a step.

use crate::features::Features;
use crate::host::Host;
use crate::layout::Layout;
use crate::place::{Bytes, Out, Places, Sealed};
use crate::queue::Queue;
use crate::step::{typed, Batch, Purpose, Typed};
use crate::workspace::{Workspace, TILE_BYTES};
use core::cell::{Cell, RefCell, RefMut};
use tinkey_core::Error;

/// One operation in progress.
///
/// Most methods only queue a step, and so cannot fail. Those that make something public run the
/// queue, and report whatever went wrong since the operation began.
pub(crate) struct Machine<'a> {
    queue: RefCell<Queue<'a>>,
    pub(crate) places: Places,
    draws: Cell<u32>,
}

/// Copies a number to the start of `to`, in the other byte order.
pub(crate) fn copy_reversed(to: &mut [u8], from: &[u8]) {
    to.iter_mut().zip(from.iter().rev()).for_each(|(to, from)| *to = *from);
}

impl<'a> Machine<'a> {
    pub(crate) fn new(
        host: &'a mut dyn Host,
        workspace: &'a mut Workspace<[u8]>,
        layout: &'static Layout,
    ) -> Self {
        let queue = Queue::new(host, workspace, layout);
        Self {
            places: Places::new(queue.layout()),
            queue: RefCell::new(queue),
            draws: Cell::new(0),
        }
    }

    #[inline]
    pub(crate) fn queue(&self) -> RefMut<'_, Queue<'a>> {
        // Not `borrow_mut`: objtool does not know that its panic never returns.
        self.queue.try_borrow_mut().unwrap_or_else(|_| unreachable!("no method nests another"))
    }

    #[inline]
    pub(crate) fn push(&self, step: impl Typed) {
        self.queue().push(step);
    }

    /// The batch of so many numbers of `tiles`, if there is one and the CPU has IFMA.
    #[inline]
    pub(crate) fn batch(&self, numbers: usize, tiles: usize) -> Option<Batch> {
        (self.queue().features() >= Features::Avx512).then(|| Batch::of(numbers, tiles))?
    }

    /// Runs all that is queued.
    pub(crate) fn finish(&self) -> Result<(), Error> {
        self.queue().run().map(drop)
    }

    /// A new number of `tiles`, which `write` must queue a step to fill.
    #[inline]
    pub(crate) fn compute(&self, tiles: usize, write: impl FnOnce(Out<'_>)) -> Sealed<'_> {
        let mut number = self.places.number(tiles);
        write(number.out());
        number
    }

    /// `len` public bytes for the next step: zeros, and whatever `write` puts there. If the layout
    /// has not that many, the result is empty, and no step takes it.
    #[inline]
    pub(crate) fn stage(&self, len: usize, write: impl Fn(&mut [u8])) -> Bytes {
        self.queue().stage(len, write).unwrap_or_default()
    }

    /// Seals the little-endian bytes that `write` puts into a zeroed buffer.
    pub(crate) fn load(&self, tiles: usize, write: impl Fn(&mut [u8])) -> Sealed<'_> {
        self.load_staged(tiles, &self.stage(tiles * TILE_BYTES, write))
    }

    fn load_staged(&self, tiles: usize, bytes: &Bytes) -> Sealed<'_> {
        self.compute(tiles, |out| self.push(typed::Load { tiles, out, bytes }))
    }

    /// Seals a public big-endian number.
    pub(crate) fn number(&self, tiles: usize, big_endian: &[u8]) -> Sealed<'_> {
        self.load(tiles, |bytes| copy_reversed(bytes, big_endian))
    }

    /// Seals `2^exponent`.
    pub(crate) fn power_of_two(&self, tiles: usize, exponent: usize) -> Sealed<'_> {
        self.load(tiles, |bytes| bytes[exponent / 8] = 1 << (exponent % 8))
    }

    /// A secret random number, independent of every other.
    pub(crate) fn draw(&self, purpose: Purpose, tiles: usize) -> Sealed<'_> {
        let number = self.draws.replace(self.draws.get() + 1);
        self.compute(tiles, |out| self.push(typed::Draw { tiles, out, purpose, number }))
    }

    /// `a + b`, wrapping.
    pub(crate) fn add(&self, a: &Sealed<'_>, b: &Sealed<'_>) -> Sealed<'_> {
        let tiles = a.tiles();
        self.compute(tiles, |out| {
            self.push(typed::Add { tiles, out, carry: self.places.number(1).out(), a, b });
        })
    }

    /// `a - b`, wrapping.
    pub(crate) fn subtract(&self, a: &Sealed<'_>, b: &Sealed<'_>) -> Sealed<'_> {
        self.subtract_with_borrow(a, b).0
    }

    /// `a - b`, wrapping, and the flag `a < b`.
    pub(crate) fn subtract_with_borrow(
        &self,
        a: &Sealed<'_>,
        b: &Sealed<'_>,
    ) -> (Sealed<'_>, Sealed<'_>) {
        let tiles = a.tiles();
        let (mut difference, mut borrow) = (self.places.number(tiles), self.places.number(1));
        self.push(typed::Subtract { tiles, out: difference.out(), carry: borrow.out(), a, b });
        (difference, borrow)
    }

    /// `a b`, twice as wide.
    pub(crate) fn product(&self, a: &Sealed<'_>, b: &Sealed<'_>) -> Sealed<'_> {
        let tiles = a.tiles();
        self.compute(2 * tiles, |out| self.push(typed::Product { tiles, out, a, b }))
    }

    /// Copies `a` to `out`, which is as wide.
    pub(crate) fn copy(&self, out: Out<'_>, a: &Sealed<'_>) {
        self.push(typed::Copy { tiles: a.tiles(), out, a });
    }

    /// `a`, with zeros on top.
    pub(crate) fn widen(&self, a: &Sealed<'_>, tiles: usize) -> Sealed<'_> {
        let mut wide = self.load(tiles, |_| ());
        self.copy(wide.piece_out(0, a.tiles()), a);
        wide
    }

    /// `if flag { then } else { otherwise }`.
    pub(crate) fn choose(
        &self,
        flag: &Sealed<'_>,
        then: &Sealed<'_>,
        otherwise: &Sealed<'_>,
    ) -> Sealed<'_> {
        let tiles = then.tiles();
        self.compute(tiles, |out| self.push(typed::Choose { tiles, out, flag, then, otherwise }))
    }

    /// `a & keep | set`, one tile wide.
    pub(crate) fn mask(&self, a: &Sealed<'_>, keep: &Sealed<'_>, set: &Sealed<'_>) -> Sealed<'_> {
        self.compute(1, |out| self.push(typed::Mask { out, a, keep, set }))
    }

    /// Makes public whether `a` is zero.
    pub(crate) fn declassify_is_zero(&self, a: &Sealed<'_>) -> Result<bool, Error> {
        let mut queue = self.queue();
        queue.push(typed::IsZero { tiles: a.tiles(), a });
        queue.run()
    }

    /// Makes public whether `a < b`.
    pub(crate) fn declassify_is_below(
        &self,
        a: &Sealed<'_>,
        b: &Sealed<'_>,
    ) -> Result<bool, Error> {
        Ok(!self.declassify_is_zero(&self.subtract_with_borrow(a, b).1)?)
    }

    /// Makes `a` public, as the big-endian number `output`.
    ///
    /// Counter mode does not notice a changed bit. So a caller that fears faults computes the same
    /// number a second time, as `witness`, and only the tiles on which both agree leave the registers.
    pub(crate) fn declassify(
        &self,
        a: &Sealed<'_>,
        witness: &Sealed<'_>,
        output: &mut [u8],
    ) -> Result<(), Error> {
        let (mut queue, tiles) = (self.queue(), a.tiles());
        let out = &mut queue.reserve(tiles * TILE_BYTES)?;
        queue.push(typed::Reveal { tiles, out, a, witness });
        if !queue.run()? {
            return Err(Error::Fault);
        }
        output.iter_mut().rev().zip(queue.public(out)).for_each(|(to, from)| *to = *from);
        Ok(())
    }
}
