//! The memory that Rust and the assembly share. The generator and the leak checker take their
//! offsets from here.

use core::mem::offset_of;
use tinkey_core::curve::Curve;
use tinkey_core::VaultId;

/// The bytes of a number that one [`Tile`] holds.
pub const TILE_BYTES: usize = 64;
/// The bits of a number that one [`Tile`] holds.
pub const TILE_BITS: usize = 8 * TILE_BYTES;
/// The widest number that arithmetic takes, in tiles.
pub const MAX_TILES: usize = 8;

/// The width of an exponent window, wherever the table has room for it.
pub const WINDOW_BITS: usize = 5;
/// The most windows that one step takes: as many as fit a limb.
pub const MAX_WINDOWS: usize = 64 / WINDOW_BITS;

pub(crate) const STEPS: usize = 256;
pub(crate) const PUBLIC_BYTES: usize = 2560;
pub(crate) const KEY_TILES: usize = 5 * MAX_TILES / 2;
pub(crate) const SLOTS: usize = 18;
pub(crate) const TABLE_TILES: usize = 128;

/// One AES block.
pub type Block = [u8; 16];

/// What the assembly needs beside the debug registers to rebuild and check the master key.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Custody {
    /// DR0-DR3 hold the master key XOR this, as four little-endian words.
    pub pad: [u8; 32],
    /// The identifier that the master key must yield.
    pub vault: VaultId,
}

/// 512 bits of a sealed number. Block `i` is XORed with the encryption of `counter + i` under the
/// operation's sealing key. Every write of a tile takes a new counter, a multiple of four.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Tile {
    /// The counter of the first block, little-endian.
    pub counter: Block,
    /// Eight little-endian limbs, least significant first.
    pub blocks: [Block; 4],
}

macro_rules! routines {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What a [`Step`] does. `a`, `b`, `c` and `out` are its fields; a number is `tiles` wide
        /// unless said otherwise, R is 2^(512 `tiles`), and a flag is a one-tile 0 or 1.
        ///
        /// No routine writes to its inputs, so one that was abandoned can start again.
        #[repr(u16)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Routine {
            $($(#[$doc])* $name,)*
        }

        impl Routine {
            /// Every routine, in the order of their numbers, which is hottest first.
            pub const ALL: &'static [Self] = &[$(Self::$name,)*];
        }
    };
}

routines! {
    /// `out = a² / R mod c`, below R. `extra` locates `c`'s [`Routine::Inverse`].
    Square,
    /// `out = a b / R mod c`, below R. `extra` locates `c`'s [`Routine::Inverse`].
    Multiply,
    /// [`Routine::Square`], for CPUs with VAES.
    SquareVaes,
    /// [`Routine::Multiply`], for CPUs with VAES.
    MultiplyVaes,
    /// `out` = entry `i` of the table whose first two entries are `a` and `b`. `i` is the
    /// `extra >> 16` bits of `c` from bit `extra & 0xffff` on. Reads every entry.
    Select,
    /// `out = a`, taken through `extra >> 16` windows of the exponent `b`, down to the one at bit
    /// `extra & 0xffff`. For each, [`WINDOW_BITS`] squarings and a product with the entry of the
    /// table that it names, as in [`Routine::Multiply`]. Two tiles wide only.
    Windows,
    /// `out = a - b mod R`, and the borrow goes to the flag `c`.
    Subtract,
    /// `out = a + b mod R`, and the carry goes to the flag `c`.
    Add,
    /// `out = a b`, twice as wide.
    Product,
    /// `out` = the public bytes at `a`.
    Load,
    /// `out = -1 / a mod 2^64`, one tile wide.
    Inverse,
    /// Declassifies whether `a` is zero, as the verdict.
    IsZero,
    /// Declassifies `a` to the public bytes at `out`, but only the tiles that equal `b`'s: the
    /// others become zeros. The verdict is whether all did.
    Reveal,
    /// `out` = the public ciphertext at `b`, decrypted as the [`Envelope`] at `a` says, which
    /// `extra` blocks of associated data follow. Declassifies whether it is authentic, as the verdict.
    /// Unless `c` is zero, the 32 bytes there stand in for the master key.
    Unwrap,
    /// The inverse of [`Routine::Unwrap`]: encrypts `b` to the public bytes at `out`, and
    /// declassifies the tag into the [`Envelope`] at `a`.
    Wrap,
    /// Declassifies whether the 32 bytes at `c`, as a master key, yield the vault identifier at `a`.
    Identify,
    /// `out` = draw number `extra` from the subkey whose label is `a`.
    Draw,
    /// `out`, one tile wide, = how many of the first [`SIEVE_PRIMES`] odd primes divide `a`.
    Sieve,
    /// `out = a & b | c`, one tile wide.
    Mask,
    /// `out` = SHA-512's state `a` after the `extra` public blocks at `b`, with the tile `c` XORed
    /// into the start of the first. A state is one tile, in the byte order of a digest.
    Compress,
    /// `out = (X, Y, Z)`, a tile each, with `(X / Z, Y / Z)` = `a` times the base point of the curve
    /// `extra >> 24`. `a` is below the order.
    Comb,
    /// `out` = the ladder's state `a` on the curve `extra >> 24`, taken through `extra >> 16 & 0xff`
    /// bits of `b` (at most [`MAX_LADDER_BITS`]), down to bit `extra & 0xffff`. A state is X and Z of
    /// two points, a tile each, and `c` is the x of their difference.
    Ladder,
    /// `out` = each tile of `a` over the one tile `b`, in entry `extra >> 24` of [`Field::ALL`].
    Divide,
}

/// The most bits that one step of a ladder takes.
pub const MAX_LADDER_BITS: usize = 63;

/// A field that [`Routine::Divide`] works in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    /// That of a curve's coordinates.
    Coordinates(Curve),
    /// The numbers modulo a curve's order.
    Scalars(Curve),
}

impl Field {
    /// Every field. The two 25519 curves share theirs.
    pub const ALL: [Self; 6] = [
        Self::Coordinates(Curve::P256),
        Self::Scalars(Curve::P256),
        Self::Coordinates(Curve::X25519),
        Self::Coordinates(Curve::P384),
        Self::Scalars(Curve::P384),
        Self::Coordinates(Curve::K163),
    ];

    /// The field of a curve's coordinates, as [`Field::ALL`] lists it.
    pub fn coordinates(curve: Curve) -> Self {
        Self::Coordinates(if curve == Curve::Ed25519 { Curve::X25519 } else { curve })
    }
}

/// How many odd primes [`Routine::Sieve`] tries: nearly all below 2^12.
pub const SIEVE_PRIMES: usize = 560;

/// One call of a routine. Operands are offsets into the [`Workspace`].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// What to do.
    pub routine: Routine,
    /// The width of the operands.
    pub tiles: u16,
    /// The result.
    pub out: u16,
    /// The first operand.
    pub a: u16,
    /// The second operand.
    pub b: u16,
    /// The third operand.
    pub c: u16,
    /// See each [`Routine`].
    pub extra: u32,
}

/// The public parameters of AES-GCM-SIV.
#[repr(C)]
pub struct Envelope {
    /// Four zeros, then the nonce.
    pub nonce: Block,
    /// The lengths in bits of the associated data and of the plaintext, little-endian.
    pub lengths: Block,
    /// The tag.
    pub tag: Block,
}

/// The state of the assembly between slices. All of it is public.
#[repr(C)]
pub struct Frame {
    /// The 15 fresh bytes that this operation's subkeys depend on, after a zero in the label's place.
    pub fresh: Block,
    /// The operation's count, little-endian. The sealing key is its encryption under the subkey.
    pub count: Block,
    /// The counter that the latest tile took.
    pub counter: Block,
    /// A copy of the step that is running.
    pub step: Step,
    /// The offset of the first step that has not finished.
    pub next: u32,
    /// The offset past the last step.
    pub end: u32,
    /// Declassified by every slice: 1 if the master key yields the vault's identifier, else 0.
    pub key_is_right: u32,
    /// Declassified by some routines: 0 or 1.
    pub verdict: u32,
    /// The assembly's pointers and loop counts.
    pub locals: [u64; 8],
}

/// The memory of one operation. It holds only sealed and public data, but for a key while it is
/// imported and a master key during a rewrap. All-zero bytes are a valid value.
#[repr(C, align(64))]
pub struct Workspace {
    pub(crate) frame: Frame,
    pub(crate) steps: [Step; STEPS],
    pub(crate) public: [u8; PUBLIC_BYTES],
    scratch: [Tile; 2 * MAX_TILES],
    key: [Tile; KEY_TILES],
    slots: [[Tile; MAX_TILES]; SLOTS],
    table: [Tile; TABLE_TILES],
    /// The assembly computes keystream ahead, so it reads the counter after a number's last tile.
    overrun: Tile,
}

impl Workspace {
    /// The offset of the [`Frame`].
    pub const FRAME: usize = offset_of!(Self, frame);
    /// The offset of the first [`Step`].
    pub const STEPS: usize = offset_of!(Self, steps);
    /// The offset of the public operands and results.
    pub const PUBLIC: usize = offset_of!(Self, public);
    /// The offset of a Montgomery product before its reduction. From here on, all is [`Tile`]s.
    pub const SCRATCH: usize = offset_of!(Self, scratch);
    pub(crate) const KEY: usize = offset_of!(Self, key);
    pub(crate) const SLOTS: usize = offset_of!(Self, slots);
    /// The offset of the window table.
    pub const TABLE: usize = offset_of!(Self, table);

    /// An empty workspace. It is too large for a kernel stack: allocate zeroed memory there.
    pub const fn new() -> Self {
        const TILE: Tile = Tile { counter: [0; 16], blocks: [[0; 16]; 4] };
        const STEP: Step =
            Step { routine: Routine::Square, tiles: 0, out: 0, a: 0, b: 0, c: 0, extra: 0 };
        Self {
            frame: Frame {
                fresh: [0; 16],
                count: [0; 16],
                counter: [0; 16],
                step: STEP,
                next: 0,
                end: 0,
                key_is_right: 0,
                verdict: 0,
                locals: [0; 8],
            },
            steps: [STEP; STEPS],
            public: [0; PUBLIC_BYTES],
            scratch: [TILE; 2 * MAX_TILES],
            key: [TILE; KEY_TILES],
            slots: [[TILE; MAX_TILES]; SLOTS],
            table: [TILE; TABLE_TILES],
            overrun: TILE,
        }
    }
}

impl Default for Workspace {
    fn default() -> Self {
        Self::new()
    }
}

// Offsets fit a step's fields, and the workspace fits one of the kernel's cheap allocations.
const _: () = assert!(size_of::<Workspace>() <= 32 << 10);
