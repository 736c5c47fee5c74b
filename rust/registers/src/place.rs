//! Handles to places in the workspace. They are the only way to name memory in a step.
//!
//! A handle is proof that its place lies inside the workspace, and that no other live handle shares
//! it. A step takes `&` of what it reads and `&mut` of what it writes. So the borrow checker sees to
//! it that no step overwrites its inputs, and a step that an NMI cut short can start again.
//!
//! Three things are left to the callers. Public bytes are used again, so a reserved [`Bytes`] is good only
//! until the queue's next `reserve`, unless `make_room` has provided for that. Those that a layout keeps
//! may have several handles, of which a step must take only one. And a step that has been checked borrows
//! nothing, so its numbers must keep their places until it is queued. None of these mistakes can reach
//! outside the workspace.

use crate::layout::{Layout, Part, MAX_NUMBERS};
use crate::workspace::{Tile, Workspace};
use core::cell::Cell;
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut, Range};

/// A sealed number, which only the assembly can read.
///
/// Dropping a number frees its place at once, because steps run in the order they were queued.
pub(crate) struct Sealed<'a> {
    offset: u32,
    tiles: u16,
    /// The tiles that it really has: all of them, or none if no place could be found for it. No
    /// step takes a number without room, so the operation then fails.
    room: u16,
    /// The bit of `free` that stands for its place, or zero if it is a piece of another number.
    bit: u32,
    free: &'a Cell<u32>,
}

impl Sealed<'_> {
    /// The width of the number.
    pub(crate) fn tiles(&self) -> usize {
        self.tiles.into()
    }

    pub(crate) fn offset(&self) -> usize {
        self.offset as usize
    }

    pub(crate) fn room(&self) -> usize {
        self.room.into()
    }

    /// Piece `index` of this number, cut into pieces of `tiles`, least significant first.
    #[inline]
    pub(crate) fn piece(&self, index: usize, tiles: usize) -> Piece<'_> {
        self.tiles_from(index * tiles, tiles)
    }

    /// So many `tiles` of this number, from the `first` on.
    #[inline]
    pub(crate) fn tiles_from(&self, first: usize, tiles: usize) -> Piece<'_> {
        let room = if first + tiles <= self.room() { tiles as u16 } else { 0 };
        let offset = self.offset.wrapping_add((first * size_of::<Tile>()) as u32);
        ReadOnly(Sealed { offset, tiles: tiles as u16, room, bit: 0, free: self.free })
    }

    /// The whole number, for a step to write.
    #[inline]
    pub(crate) fn out(&mut self) -> Out<'_> {
        Out { offset: self.offset, room: self.room, borrow: PhantomData }
    }

    /// As [`Sealed::piece`], for a step to write.
    #[inline]
    pub(crate) fn piece_out(&mut self, index: usize, tiles: usize) -> Out<'_> {
        self.tiles_out(index * tiles, tiles)
    }

    /// As [`Sealed::tiles_from`], for a step to write.
    #[inline]
    pub(crate) fn tiles_out(&mut self, first: usize, tiles: usize) -> Out<'_> {
        let piece = self.tiles_from(first, tiles);
        Out { offset: piece.offset, room: piece.room, borrow: PhantomData }
    }
}

impl Drop for Sealed<'_> {
    #[inline]
    fn drop(&mut self) {
        self.free.set(self.free.get() | self.bit);
    }
}

/// Some tiles of a number, which can be read but not written.
pub(crate) type Piece<'a> = ReadOnly<Sealed<'a>>;

/// A part of a place that stays borrowed meanwhile.
pub(crate) struct ReadOnly<T>(T);

impl<T> Deref for ReadOnly<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// A part of a place that nothing else can name meanwhile.
struct Exclusive<T>(T);

impl<T> Deref for Exclusive<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Exclusive<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

/// Tiles for a step to write. While it lives, nothing else can name them.
pub(crate) struct Out<'a> {
    offset: u32,
    room: u16,
    borrow: PhantomData<&'a mut ()>,
}

impl Out<'_> {
    pub(crate) fn offset(&self) -> usize {
        self.offset as usize
    }

    pub(crate) fn room(&self) -> usize {
        self.room.into()
    }
}

/// A place as a *far* operand, which may lie beyond what an offset of 16 bits reaches.
pub(crate) struct Far<T>(pub(crate) T);

/// Lends out the places of a layout, each to one number at a time.
pub(crate) struct Places {
    layout: &'static Layout,
    /// A bit for each place that is free: the numbers', and then the three below.
    free: Cell<u32>,
    /// The same for the lists of polynomials.
    free_lists: Cell<u32>,
}

const KEY: u32 = 1 << MAX_NUMBERS;
const TABLE: u32 = KEY << 1;
const SCRATCH: u32 = KEY << 2;

impl Places {
    pub(crate) fn new(layout: &'static Layout) -> Self {
        Self { layout, free: Cell::new(u32::MAX), free_lists: Cell::new(u32::MAX) }
    }

    /// A place for a new number.
    #[inline]
    pub(crate) fn number(&self, tiles: usize) -> Sealed<'_> {
        let free = self.free.get();
        self.lend(self.layout.lowest_number(free), free & free.wrapping_neg(), tiles)
    }

    /// A place for a new list of polynomials.
    #[inline]
    pub(crate) fn list(&self, tiles: usize) -> Sealed<'_> {
        let free = self.free_lists.get();
        lend(&self.free_lists, self.layout.lowest_list(free), free & free.wrapping_neg(), tiles)
    }

    /// The place for the private part of a key.
    pub(crate) fn key(&self, tiles: usize) -> Sealed<'_> {
        self.lend(self.layout.key(), self.free.get() & KEY, tiles)
    }

    /// The place for a table of powers.
    pub(crate) fn table(&self, tiles: usize) -> Sealed<'_> {
        self.lend(self.layout.table(), self.free.get() & TABLE, tiles)
    }

    /// The place for a Montgomery product before its reduction.
    #[inline]
    pub(crate) fn scratch(&self, tiles: usize) -> Sealed<'_> {
        self.lend(self.layout.scratch(), self.free.get() & SCRATCH, tiles)
    }

    #[inline]
    fn lend(&self, part: Part, bit: u32, tiles: usize) -> Sealed<'_> {
        lend(&self.free, part, bit, tiles)
    }
}

/// Lends out `part`, for which `bit` of `free` stands. That is zero if the part is not free.
#[inline]
fn lend(free: &Cell<u32>, part: Part, bit: u32, tiles: usize) -> Sealed<'_> {
    let room = if tiles <= part.size as usize && bit != 0 { tiles as u16 } else { 0 };
    free.set(free.get() ^ bit);
    Sealed { offset: part.offset, tiles: tiles as u16, room, bit, free }
}

/// Public bytes in the workspace.
#[derive(Default)]
pub(crate) struct Bytes {
    /// Where they lie in the body.
    range: Range<usize>,
}

impl Bytes {
    pub(crate) fn offset(&self) -> usize {
        Workspace::BODY + self.range.start
    }

    pub(crate) fn len(&self) -> usize {
        self.range.len()
    }

    /// Where they lie in the workspace's body.
    pub(crate) fn range(&self) -> Range<usize> {
        self.range.clone()
    }

    /// Takes up to `len` bytes off the front.
    pub(crate) fn take(&mut self, len: usize) -> Self {
        let start = self.range.start;
        self.range.start += len.min(self.len());
        Self { range: start..self.range.start }
    }

    /// A second handle to the same bytes, for another use of them. The first must not be in the same
    /// step.
    pub(crate) fn again(&self) -> Self {
        Self { range: self.range() }
    }

    /// Up to `len` bytes at the front, for a step to read.
    pub(crate) fn start(&self, len: usize) -> impl Deref<Target = Self> + '_ {
        ReadOnly(Self { range: self.range() }.take(len))
    }

    /// Up to `len` bytes from `start` on, for a step to read or to write.
    pub(crate) fn part(&mut self, start: usize, len: usize) -> impl DerefMut<Target = Self> + '_ {
        let mut rest = Self { range: self.range() };
        rest.take(start);
        Exclusive(rest.take(len))
    }

    /// All that the parity of a layout covers, for a step to read.
    pub(crate) fn covered(layout: &Layout) -> Self {
        Self { range: 0..layout.covered() }
    }

    /// All public bytes of a layout. Handles to parts of them that were taken earlier must not be
    /// used in steps any more.
    pub(crate) fn all(layout: &Layout) -> Self {
        Self::of(layout.public())
    }

    /// The public bytes that a layout keeps for the whole operation.
    pub(crate) fn kept(layout: &Layout) -> Self {
        Self::of(layout.kept())
    }

    fn of(Part { offset, size }: Part) -> Self {
        let start = offset as usize - Workspace::BODY;
        Self { range: start..start + size as usize }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::Needs;

    const LAYOUT: Layout =
        Layout::new(Needs { numbers: 2, number_tiles: 4, key_tiles: 1, ..Needs::NOTHING });

    #[test]
    fn a_place_is_lent_to_one_number_at_a_time() {
        let places = Places::new(&LAYOUT);
        let (first, second) = (places.number(4), places.number(1));
        assert_eq!((first.room(), second.room()), (4, 1));
        assert_eq!(second.offset() - first.offset(), 4 * size_of::<Tile>());
        assert_eq!(places.number(1).room(), 0);
        let offset = first.offset();
        drop(first);
        assert_eq!(places.number(1).offset(), offset);

        let key = places.key(1);
        assert_eq!((key.room(), places.key(1).room()), (1, 0));
    }

    #[test]
    fn what_does_not_fit_has_no_room() {
        let places = Places::new(&LAYOUT);
        assert_eq!([places.number(5), places.key(2), places.table(1)].map(|n| n.room()), [0; 3]);
        let number = places.number(3);
        assert_eq!([(2, 1), (3, 1), (1, 2)].map(|(i, n)| number.piece(i, n).room()), [1, 0, 0]);
    }
}
