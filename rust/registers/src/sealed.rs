//! Handles to sealed numbers.

use crate::layout::{Tile, Workspace, MAX_TILES, SLOTS};
use core::cell::Cell;

/// A number in the workspace that only the assembly can read.
///
/// A result never shares its place with a number that is still alive, so no step can overwrite its
/// inputs. Dropping a number frees its place at once: steps run in the order they were queued.
pub(crate) struct Sealed<'a> {
    offset: u16,
    tiles: u16,
    /// The slot that this number owns, as a bit of `free`, or zero if it only borrows its place.
    slot: u32,
    free: &'a Cell<u32>,
}

impl Sealed<'_> {
    pub(crate) fn offset(&self) -> u16 {
        self.offset
    }

    pub(crate) fn tiles(&self) -> usize {
        self.tiles.into()
    }

    /// Piece `index` of this number, cut into pieces of `tiles`, least significant first.
    pub(crate) fn piece(&self, index: usize, tiles: usize) -> Sealed<'_> {
        let first = index * tiles;
        debug_assert!(first + tiles <= self.tiles());
        let offset = self.offset + (first * size_of::<Tile>()) as u16;
        Sealed { offset, tiles: tiles as u16, slot: 0, free: self.free }
    }
}

impl Drop for Sealed<'_> {
    fn drop(&mut self) {
        self.free.set(self.free.get() | self.slot);
    }
}

/// Hands out the places of the workspace.
pub(crate) struct Places {
    free: Cell<u32>,
}

impl Places {
    pub(crate) fn new() -> Self {
        Self { free: Cell::new((1 << SLOTS) - 1) }
    }

    /// A place for a new number of at most [`MAX_TILES`], if one is free.
    #[inline]
    pub(crate) fn slot(&self, tiles: usize) -> Option<Sealed<'_>> {
        let index = self.free.get().trailing_zeros() as usize;
        if index >= SLOTS || !(1..=MAX_TILES).contains(&tiles) {
            return None;
        }
        let mut sealed =
            self.fixed(Workspace::SLOTS + index * MAX_TILES * size_of::<Tile>(), tiles);
        sealed.slot = 1 << index;
        self.free.set(self.free.get() & !sealed.slot);
        Some(sealed)
    }

    /// A place with one fixed use: the key or the table.
    pub(crate) fn fixed(&self, offset: usize, tiles: usize) -> Sealed<'_> {
        Sealed { offset: offset as u16, tiles: tiles as u16, slot: 0, free: &self.free }
    }
}
