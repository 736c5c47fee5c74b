//! How one kind of operation divides the body of its workspace.

use crate::workspace::{Tile, Workspace, BODY_BYTES, MAX_BODY_BYTES, NEAR, PARITY_CHUNK};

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
    /// How many lists of polynomials are alive at once, at most. Only a layout with some may need a
    /// longer body than the usual one.
    pub(crate) lists: usize,
    /// The tiles of the longest of them.
    pub(crate) list_tiles: usize,
    /// Room for public bytes that last for the whole operation.
    pub(crate) kept_bytes: usize,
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
        lists: 0,
        list_tiles: 0,
        kept_bytes: 0,
        keeps_parity: false,
    };
}

/// Where a part of the workspace starts, and its size in tiles or, for public bytes, in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Part {
    pub(crate) offset: u32,
    pub(crate) size: u32,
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
    /// The first place for a list of polynomials, and how many such places follow each other.
    lists: (Part, usize),
    kept: Part,
    body_len: usize,
    /// How many bytes of the body the parity covers, if it is kept.
    covered: usize,
}

impl Layout {
    pub(crate) const EMPTY: Self = Self::new(Needs::NOTHING);

    /// Lays the parts out one after the other. Call it only for a constant, so that an operation
    /// that does not fit fails to compile.
    pub(crate) const fn new(needs: Needs) -> Self {
        const fn take(next: &mut usize, size: usize, unit: usize) -> Part {
            let part = Part { offset: *next as u32, size: size as u32 };
            *next += size * unit;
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
        assert!(next <= Workspace::BODY + BODY_BYTES, "the operation does not fit a workspace");
        let mut lists = (Part { offset: 0, size: 0 }, needs.lists);
        if needs.lists > 0 {
            next = Workspace::BODY + (next - Workspace::BODY).next_multiple_of(TILE);
            lists.0 = take(&mut next, needs.list_tiles, needs.lists * TILE);
            // Whole registers are read from the kept bytes, and should not straddle cache lines.
            next = next.next_multiple_of(64);
        }
        let kept = take(&mut next, needs.kept_bytes, 1);
        if needs.keeps_parity {
            let used = next - Workspace::BODY;
            covered = used.next_multiple_of(PARITY_CHUNK);
            take(&mut next, covered - used, 1);
            assert!(next <= NEAR, "the parity covers only near places");
        }
        let body_len = next - Workspace::BODY;
        let most = if needs.lists > 0 { MAX_BODY_BYTES } else { BODY_BYTES };
        assert!(body_len <= most, "the operation does not fit a workspace");
        Self { numbers, key, table, scratch, public, lists, kept, body_len, covered }
    }

    /// The bytes of the body that it takes.
    pub(crate) const fn body_len(&self) -> usize {
        self.body_len
    }

    /// The place of the list that the lowest bit of `set` stands for.
    #[inline]
    pub(crate) fn lowest_list(&self, set: u32) -> Part {
        let ((Part { offset, size }, count), index) = (self.lists, set.trailing_zeros());
        match (index as usize) < count {
            true => Part { offset: offset + index * size * size_of::<Tile>() as u32, size },
            false => Part { offset: 0, size: 0 },
        }
    }

    pub(crate) fn kept(&self) -> Part {
        self.kept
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
