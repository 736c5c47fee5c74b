//! Arithmetic on sealed numbers: one method for each routine of the assembly.

use crate::layout::{
    Field, Routine, Step, Workspace, MAX_LADDER_BITS, TABLE_TILES, TILE_BITS, TILE_BYTES,
    WINDOW_BITS,
};
use crate::queue::Queue;
use crate::sealed::{Places, Sealed};
use crate::{sha512, Host};
use core::cell::{Cell, RefCell, RefMut};
use core::ops::Range;
use tinkey_core::curve::Curve;
use tinkey_core::Error;

/// One operation in progress.
///
/// Most methods only queue a step, and so cannot fail. Those that make something public run the
/// queue, and report whatever went wrong since the operation began.
pub(crate) struct Machine<'a> {
    queue: RefCell<Queue<'a>>,
    pub(crate) places: Places,
    draws: Cell<u32>,
    vaes: bool,
}

/// Copies a number to the start of `to`, in the other byte order.
pub(crate) fn copy_reversed(to: &mut [u8], from: &[u8]) {
    to.iter_mut().zip(from.iter().rev()).for_each(|(to, from)| *to = *from);
}

/// A step whose other operands are yet to be set.
pub(crate) fn step(routine: Routine, tiles: usize, out: u16) -> Step {
    Step { routine, tiles: tiles as u16, out, a: 0, b: 0, c: 0, extra: 0 }
}

/// Where reserved public bytes lie in the workspace.
pub(crate) fn public_offset(range: &Range<usize>) -> u16 {
    (Workspace::PUBLIC + range.start) as u16
}

impl<'a> Machine<'a> {
    pub(crate) fn new(host: &'a mut dyn Host, workspace: &'a mut Workspace) -> Self {
        Self {
            vaes: host.has_vaes(),
            queue: RefCell::new(Queue::new(host, workspace)),
            places: Places::new(),
            draws: Cell::new(0),
        }
    }

    pub(crate) fn queue(&self) -> RefMut<'_, Queue<'a>> {
        // Not `borrow_mut`: objtool does not know that its panic never returns.
        self.queue.try_borrow_mut().unwrap_or_else(|_| unreachable!("no method nests another"))
    }

    /// Runs all that is queued.
    pub(crate) fn finish(&self) -> Result<(), Error> {
        self.queue().run().map(drop)
    }

    #[inline]
    fn place(&self, tiles: usize) -> Sealed<'_> {
        self.places.slot(tiles).unwrap_or_else(|| {
            // No step runs after a failure, so any place will do.
            self.queue().fail(Error::Fault);
            self.places.fixed(Workspace::SLOTS, tiles)
        })
    }

    /// Seals the little-endian bytes that `write` puts into a zeroed buffer.
    pub(crate) fn load_into(
        &self,
        out: &Sealed<'_>,
        write: impl FnOnce(&mut [u8]),
    ) -> Range<usize> {
        let mut queue = self.queue();
        let bytes = queue.reserve(out.tiles() * TILE_BYTES);
        write(queue.public(bytes.clone()));
        queue.push(Step {
            a: public_offset(&bytes),
            ..step(Routine::Load, out.tiles(), out.offset())
        });
        bytes
    }

    /// As [`Machine::load_into`], to a new number.
    pub(crate) fn load(&self, tiles: usize, write: impl FnOnce(&mut [u8])) -> Sealed<'_> {
        let out = self.place(tiles);
        self.load_into(&out, write);
        out
    }

    /// Seals a public big-endian number.
    pub(crate) fn number(&self, tiles: usize, big_endian: &[u8]) -> Sealed<'_> {
        self.load(tiles, |bytes| copy_reversed(bytes, big_endian))
    }

    /// Seals `2^exponent`.
    pub(crate) fn power_of_two(&self, tiles: usize, exponent: usize) -> Sealed<'_> {
        self.load(tiles, |bytes| bytes[exponent / 8] = 1 << (exponent % 8))
    }

    /// A secret random number from the subkey with this label, independent of every other.
    pub(crate) fn draw(&self, label: u8, tiles: usize) -> Sealed<'_> {
        let out = self.place(tiles);
        let extra = self.draws.replace(self.draws.get() + 1);
        self.queue().push(Step {
            a: label.into(),
            extra,
            ..step(Routine::Draw, tiles, out.offset())
        });
        out
    }

    fn unary(&self, routine: Routine, a: &Sealed<'_>) -> Sealed<'_> {
        let out = self.place(1);
        self.queue().push(Step { a: a.offset(), ..step(routine, a.tiles(), out.offset()) });
        out
    }

    /// `-1 / a mod 2^64`, for odd `a`.
    pub(crate) fn word_inverse(&self, a: &Sealed<'_>) -> Sealed<'_> {
        self.unary(Routine::Inverse, a)
    }

    /// How many small odd primes divide `a`.
    pub(crate) fn small_factors(&self, a: &Sealed<'_>) -> Sealed<'_> {
        self.unary(Routine::Sieve, a)
    }

    #[inline]
    fn binary(
        &self,
        routine: Routine,
        out: &Sealed<'_>,
        [a, b]: [&Sealed<'_>; 2],
        c: u16,
        extra: u32,
    ) {
        debug_assert_eq!(a.tiles(), b.tiles());
        let (tiles, a, b) = (a.tiles(), a.offset(), b.offset());
        self.queue().push(Step { a, b, c, extra, ..step(routine, tiles, out.offset()) });
    }

    fn with_carry(
        &self,
        routine: Routine,
        a: &Sealed<'_>,
        b: &Sealed<'_>,
    ) -> (Sealed<'_>, Sealed<'_>) {
        let (out, carry) = (self.place(a.tiles()), self.place(1));
        self.binary(routine, &out, [a, b], carry.offset(), 0);
        (out, carry)
    }

    /// `a + b`, wrapping.
    pub(crate) fn add(&self, a: &Sealed<'_>, b: &Sealed<'_>) -> Sealed<'_> {
        self.with_carry(Routine::Add, a, b).0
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
        self.with_carry(Routine::Subtract, a, b)
    }

    /// `a b`, twice as wide.
    pub(crate) fn product(&self, a: &Sealed<'_>, b: &Sealed<'_>) -> Sealed<'_> {
        let out = self.place(2 * a.tiles());
        self.binary(Routine::Product, &out, [a, b], 0, 0);
        out
    }

    /// `a b / R mod n`, below R, where `inverse` is `n`'s [`Machine::word_inverse`].
    #[inline]
    pub(crate) fn montgomery(
        &self,
        a: &Sealed<'_>,
        b: &Sealed<'_>,
        n: &Sealed<'_>,
        inverse: &Sealed<'_>,
    ) -> Sealed<'_> {
        let out = self.place(a.tiles());
        let routine = match (a.offset() == b.offset(), self.vaes) {
            (true, false) => Routine::Square,
            (false, false) => Routine::Multiply,
            (true, true) => Routine::SquareVaes,
            (false, true) => Routine::MultiplyVaes,
        };
        self.binary(routine, &out, [a, b], n.offset(), inverse.offset().into());
        out
    }

    /// Copies `a` to `out`, which is as wide and lies elsewhere.
    pub(crate) fn copy(&self, out: &Sealed<'_>, a: &Sealed<'_>) {
        self.binary(Routine::Select, out, [a, a], a.offset(), 0);
    }

    /// `a`, with zeros on top.
    pub(crate) fn widen(&self, a: &Sealed<'_>, tiles: usize) -> Sealed<'_> {
        let out = self.load(tiles, |_| ());
        self.copy(&out.piece(0, a.tiles()), a);
        out
    }

    fn select(
        &self,
        first_two: [&Sealed<'_>; 2],
        index: &Sealed<'_>,
        bits: Range<usize>,
    ) -> Sealed<'_> {
        debug_assert!(bits.end <= index.tiles() * TILE_BITS);
        let out = self.place(first_two[0].tiles());
        self.binary(
            Routine::Select,
            &out,
            first_two,
            index.offset(),
            (bits.len() << 16 | bits.start) as u32,
        );
        out
    }

    /// `if flag { then } else { otherwise }`.
    pub(crate) fn choose(
        &self,
        flag: &Sealed<'_>,
        then: &Sealed<'_>,
        otherwise: &Sealed<'_>,
    ) -> Sealed<'_> {
        self.select([otherwise, then], flag, 0..1)
    }

    /// The one table. What it held before is lost as its entries are written.
    pub(crate) fn table(&self) -> Sealed<'_> {
        self.places.fixed(Workspace::TABLE, TABLE_TILES)
    }

    /// The entry of the table, cut into pieces of `tiles`, that `bits` of `index` name.
    pub(crate) fn look_up(
        &self,
        tiles: usize,
        index: &Sealed<'_>,
        bits: Range<usize>,
    ) -> Sealed<'_> {
        debug_assert!(tiles << bits.len() <= TABLE_TILES);
        let table = self.table();
        let first_two = [0, 1].map(|entry| table.piece(entry, tiles));
        self.select(first_two.each_ref(), index, bits)
    }

    /// Takes a two-tile `power` through the windows in `bits` of `exponent`, with the table's entries.
    pub(crate) fn windows(
        &self,
        power: &Sealed<'_>,
        exponent: &Sealed<'_>,
        bits: Range<usize>,
        n: &Sealed<'_>,
    ) -> Sealed<'_> {
        let out = self.place(2);
        let extra = (bits.len() / WINDOW_BITS) << 16 | bits.start;
        self.binary(Routine::Windows, &out, [power, exponent], n.offset(), extra as u32);
        out
    }

    /// `a & keep | set`, one tile wide.
    pub(crate) fn mask(&self, a: &Sealed<'_>, keep: &Sealed<'_>, set: &Sealed<'_>) -> Sealed<'_> {
        let out = self.place(1);
        self.binary(Routine::Mask, &out, [a, keep], set.offset(), 0);
        out
    }

    /// SHA-512's `state` after the `len` bytes that `write` puts into a zeroed buffer, with `secret`
    /// XORed into their start.
    pub(crate) fn compress(
        &self,
        state: &Sealed<'_>,
        secret: &Sealed<'_>,
        len: usize,
        write: impl FnOnce(&mut [u8]),
    ) -> Sealed<'_> {
        let out = self.place(1);
        let mut queue = self.queue();
        let blocks = queue.reserve(len);
        write(queue.public(blocks.clone()));
        let (a, b, c, extra) =
            (state.offset(), public_offset(&blocks), secret.offset(), (len / sha512::BLOCK) as u32);
        queue.push(Step { a, b, c, extra, ..step(Routine::Compress, 1, out.offset()) });
        out
    }

    /// X, Y and Z of `scalar` times the base point.
    pub(crate) fn comb(&self, curve: Curve, scalar: &Sealed<'_>) -> Sealed<'_> {
        let out = self.place(3);
        self.binary(Routine::Comb, &out, [scalar, scalar], 0, (curve as u32) << 24);
        out
    }

    /// Takes a ladder's `state` through the low `bits` of `scalar`. `x` is that of the difference.
    pub(crate) fn ladder<'s>(
        &'s self,
        curve: Curve,
        state: Sealed<'s>,
        scalar: &Sealed<'_>,
        bits: usize,
        x: &Sealed<'_>,
    ) -> Sealed<'s> {
        (0..bits).step_by(MAX_LADDER_BITS).rev().fold(state, |state, start| {
            let extra = (curve as usize) << 24 | MAX_LADDER_BITS.min(bits - start) << 16 | start;
            let out = self.place(4);
            self.binary(
                Routine::Ladder,
                &out,
                [&state.piece(0, 1), scalar],
                x.offset(),
                extra as u32,
            );
            out
        })
    }

    /// Each tile of `a` over `b`, in one of [`Field::ALL`].
    pub(crate) fn divide(&self, field: Field, a: &Sealed<'_>, b: &Sealed<'_>) -> Sealed<'_> {
        let out = self.place(a.tiles());
        let extra = (Field::ALL.iter().take_while(|&&known| known != field).count() as u32) << 24;
        self.queue().push(Step {
            a: a.offset(),
            b: b.offset(),
            extra,
            ..step(Routine::Divide, a.tiles(), out.offset())
        });
        out
    }

    /// Makes public whether `a` is zero.
    pub(crate) fn declassify_is_zero(&self, a: &Sealed<'_>) -> Result<bool, Error> {
        let mut queue = self.queue();
        queue.push(Step { a: a.offset(), ..step(Routine::IsZero, a.tiles(), 0) });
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
    /// What differs from `witness` never leaves the registers. Counter mode does not notice a changed
    /// bit, so that guards against faults only if `witness` is the same number, computed apart.
    pub(crate) fn declassify(
        &self,
        a: &Sealed<'_>,
        witness: &Sealed<'_>,
        output: &mut [u8],
    ) -> Result<(), Error> {
        let mut queue = self.queue();
        let bytes = queue.reserve(a.tiles() * TILE_BYTES);
        let reveal = step(Routine::Reveal, a.tiles(), public_offset(&bytes));
        queue.push(Step { a: a.offset(), b: witness.offset(), ..reveal });
        if !queue.run()? {
            return Err(Error::Fault);
        }
        output.iter_mut().rev().zip(queue.public(bytes)).for_each(|(to, from)| *to = *from);
        Ok(())
    }
}
