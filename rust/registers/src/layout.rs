//! How one kind of operation divides the body of its workspace.

use crate::workspace::{Tile, Workspace, BODY_BYTES, PARITY_CHUNK};

/// The most places for numbers that a layout can have.
pub(crate) const MAX_NUMBERS: usize = 29;

/// What an operation needs. Each operation states this beside its code.
pub(crate) struct Needs {
    /// How many numbers are alive at once, at most.
    pub(crate) numbers: usize,
    /// The width of the widest of them, in tiles.
    pub(crate) number_tiles: usize,
    /// The tiles of the key's private part.
    pub(crate) key_tiles: usize,
    /// The tiles of the table of powers.
    pub(crate) table_tiles: usize,
    /// The tiles of a Montgomery product before its reduction: twice the widest modulus.
    pub(crate) scratch_tiles: usize,
    /// Room for public operands and results. When it is used up, the slice ends.
    pub(crate) public_bytes: usize,
    /// Whether the operation keeps the parity of its workspace. It must then stage no secret.
    pub(crate) keeps_parity: bool,
}

impl Needs {
    pub(crate) const NOTHING: Self = Self {
        numbers: 0,
        number_tiles: 0,
        key_tiles: 0,
        table_tiles: 0,
        scratch_tiles: 0,
        public_bytes: 0,
        keeps_parity: false,
    };
}

/// Where a part of the workspace starts, and its size in tiles or, for public bytes, in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Part {
    pub(crate) offset: u16,
    pub(crate) size: u16,
}

/// Parts that lie apart from each other, and inside the workspace.
pub(crate) struct Layout {
    /// The places for numbers. Those that the operation does not need have no size. There is an entry
    /// for every count of trailing zeros that a 32-bit word can have.
    numbers: [Part; 33],
    key: Part,
    table: Part,
    scratch: Part,
    public: Part,
    /// How many bytes of the body the parity covers, if it is kept.
    covered: usize,
}

impl Layout {
    pub(crate) const EMPTY: Self = Self::new(Needs::NOTHING);

    /// Lays the parts out one after the other. Call it only for a constant, so that an operation
    /// that does not fit fails to compile.
    pub(crate) const fn new(needs: Needs) -> Self {
        const fn take(next: &mut usize, size: usize, unit: usize) -> Part {
            let part = Part { offset: *next as u16, size: size as u16 };
            *next += size * unit;
            assert!(
                *next <= Workspace::BODY + BODY_BYTES,
                "the operation does not fit a workspace"
            );
            part
        }
        const TILE: usize = size_of::<Tile>();
        assert!(needs.numbers <= MAX_NUMBERS, "the operation has too many numbers");

        let mut next = Workspace::BODY;
        let scratch = take(&mut next, needs.scratch_tiles, TILE);
        let key = take(&mut next, needs.key_tiles, TILE);
        let (mut numbers, mut index) = ([Part { offset: 0, size: 0 }; 33], 0);
        while index < needs.numbers {
            numbers[index] = take(&mut next, needs.number_tiles, TILE);
            index += 1;
        }
        let table = take(&mut next, needs.table_tiles, TILE);
        // Routines work ahead, and so read into the tile after a number's last. This tile keeps
        // them away from the public bytes, where an imported key may lie.
        take(&mut next, 1, TILE);
        let (public, mut covered) = (take(&mut next, needs.public_bytes, 1), 0);
        if needs.keeps_parity {
            let used = next - Workspace::BODY;
            covered = used.next_multiple_of(PARITY_CHUNK);
            take(&mut next, covered - used, 1);
        }
        Self { numbers, key, table, scratch, public, covered }
    }

    /// The place of the number that the lowest bit of `set` stands for.
    #[inline]
    pub(crate) fn lowest_number(&self, set: u32) -> Part {
        self.numbers[set.trailing_zeros() as usize]
    }

    pub(crate) fn key(&self) -> Part {
        self.key
    }

    pub(crate) fn table(&self) -> Part {
        self.table
    }

    pub(crate) fn scratch(&self) -> Part {
        self.scratch
    }

    pub(crate) fn public(&self) -> Part {
        self.public
    }

    pub(crate) fn covered(&self) -> usize {
        self.covered
    }
}
