//! How one kind of operation divides the body of its workspace.

use crate::workspace::{Tile, Workspace, BODY_BYTES};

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
}

impl Needs {
    pub(crate) const NOTHING: Self = Self {
        numbers: 0,
        number_tiles: 0,
        key_tiles: 0,
        table_tiles: 0,
        scratch_tiles: 0,
        public_bytes: 0,
    };
}

/// Where a part of the workspace starts, and its size in tiles or, for public bytes, in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Part {
    pub(crate) offset: usize,
    pub(crate) size: usize,
}

/// Parts that lie apart from each other, and inside the workspace.
pub(crate) struct Layout {
    count: usize,
    numbers: Part,
    key: Part,
    table: Part,
    scratch: Part,
    public: Part,
}

impl Layout {
    pub(crate) const EMPTY: Self = Self::new(Needs::NOTHING);

    /// Lays the parts out one after the other. Call it only for a constant, so that an operation
    /// that does not fit fails to compile.
    pub(crate) const fn new(needs: Needs) -> Self {
        const fn after(part: Part, copies: usize, size: usize) -> Part {
            Part { offset: part.offset + copies * part.size * size_of::<Tile>(), size }
        }
        let scratch = Part { offset: Workspace::BODY, size: needs.scratch_tiles };
        let key = after(scratch, 1, needs.key_tiles);
        let numbers = after(key, 1, needs.number_tiles);
        let table = after(numbers, needs.numbers, needs.table_tiles);
        // Routines work ahead, and so read into the tile after a number's last. This tile keeps
        // them away from the public bytes, where an imported key may lie.
        let overrun = after(table, 1, 1);
        let public = after(overrun, 1, needs.public_bytes);
        assert!(needs.numbers <= MAX_NUMBERS, "the operation has too many numbers");
        assert!(
            public.offset + public.size <= Workspace::BODY + BODY_BYTES,
            "the operation does not fit a workspace"
        );
        Self { count: needs.numbers, numbers, key, table, scratch, public }
    }

    /// The place of number `index`, if the layout has that many.
    pub(crate) fn number(&self, index: usize) -> Option<Part> {
        let Part { offset, size } = self.numbers;
        (index < self.count)
            .then(|| Part { offset: offset + index * size * size_of::<Tile>(), size })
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
}
