//! The memory that Rust and the assembly share. The generator and the leak checker take their
//! offsets from here.
//!
//! A workspace starts with the control block and the queue of steps, which every operation has. The
//! rest is its *body*, which each operation lays out as it needs: first tiles, then public bytes.
//! ML-DSA and ML-KEM need a longer body than the usual one, and go on with polynomials.

use crate::features::Features;
use core::mem::offset_of;
use tinkey_core::VaultId;

/// The bytes of a number that one [`Tile`] holds.
pub const TILE_BYTES: usize = 64;
/// The bits of a number that one [`Tile`] holds.
pub const TILE_BITS: usize = 8 * TILE_BYTES;

/// The bytes that the check of a [`Parity`] takes at a time.
pub const PARITY_CHUNK: usize = 256;

/// How many steps the queue holds.
pub(crate) const STEPS: usize = 126;
/// The size of the usual workspace. It fits one of the kernel's cheap allocations.
const SIZE: usize = 32 << 10;
/// The size of its body.
pub(crate) const BODY_BYTES: usize = SIZE - size_of::<Control>() - STEPS * size_of::<Entry>();

/// The size of the longest body that any operation needs.
pub const MAX_BODY_BYTES: usize = 192 << 10;

/// A step names a place by an offset of 16 bits, so most operands lie among this many bytes.
pub(crate) const NEAR: usize = 1 << 16;
/// The unit in which a step gives the offset of a *far* operand, which may lie anywhere.
pub const FAR_UNIT: usize = 16;

const _: () = assert!(size_of::<Workspace>() == SIZE && SIZE <= NEAR);
const _: () = assert!(size_of::<LargeWorkspace>() <= NEAR * FAR_UNIT);

/// One AES block.
pub type Block = [u8; 16];

/// A step as it lies in the queue. [`Step`](crate::step::Step) gives the words their meaning.
pub type Entry = [u64; 4];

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
    /// Eight little-endian limbs of 64 bits, least significant first.
    pub blocks: [Block; 4],
}

/// The public parameters of AES-GCM-SIV. The associated data follows them, in whole blocks.
#[repr(C)]
pub struct Envelope {
    /// Four zeros, then the nonce.
    pub nonce: Block,
    /// The lengths in bits of the associated data and of the plaintext, little-endian.
    pub lengths: Block,
    /// The tag.
    pub tag: Block,
}

/// Which steps have yet to run.
///
/// A flipped bit here could skip the step that overwrites a secret, and so make a later step release
/// it. So the cursor says the same thing twice, and the assembly refuses to go on unless
/// `next + left == end`.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    /// The offset of the first step that has not finished.
    pub next: u16,
    /// The bytes of the steps from there on. The assembly changes both fields with one instruction.
    pub left: u16,
    /// The offset past the last step.
    pub end: u32,
}

impl Cursor {
    /// The cursor for `count` steps from the offset `next` on.
    pub const fn new(next: usize, count: usize) -> Self {
        let left = count * size_of::<Entry>();
        Self { next: next as u16, left: left as u16, end: (next + left) as u32 }
    }
}

/// What some operations keep, to notice a bit that flips in their workspace.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Parity {
    /// The XOR of the verdict and of all 64-bit words in the fresh bytes, the count and the layout.
    pub value: u64,
    /// One of the three constants, of which no single flip turns one into another.
    pub state: u64,
}

impl Parity {
    /// The operation keeps no parity.
    pub const UNUSED: u64 = 0;
    /// No step is running.
    pub const CLOSED: u64 = 0x0f;
    /// The value leaves out the verdict and the results of the step that is running.
    pub const OPEN: u64 = 0x3c;
}

/// The control block: the state of the assembly between slices. All of it is public.
#[repr(C, align(64))]
pub struct Control {
    /// The 15 fresh bytes that this operation's subkeys depend on, after a zero in the label's place.
    pub fresh: Block,
    /// The operation's count, little-endian. The sealing key is its encryption under the subkey.
    pub count: Block,
    /// The counter that the latest tile took.
    pub counter: Block,
    /// What `counter` was when the last slice ended. A flipped bit could turn the counter back, so
    /// that keystream is used twice. So a slice is refused unless the two agree.
    pub counter_at_exit: u64,
    /// The steps that have yet to run.
    pub cursor: Cursor,
    /// Declassified by every slice: 1 if the master key yields the vault's identifier, else 0.
    pub key_is_right: u32,
    /// Declassified by some routines: 0 or 1.
    pub verdict: u32,
    /// The step that is running, copied here once it has passed its check.
    pub step: Entry,
    /// Set to 1 if the slice ended at a damaged counter, cursor or step, or at a value that the
    /// assembly does not know.
    pub refused: u32,
    /// Whether steps may use AVX-512, whose registers must then be cleared: all ones if so, else zero.
    ///
    /// A wrong no would leave secrets in those registers, and a wrong yes would fault on a CPU without
    /// them. So the assembly asks whether at least two bits are set, which no single flip can change.
    pub uses_avx512: u32,
    /// The parity, if the operation keeps one.
    pub parity: Parity,
    /// The assembly's pointers and loop counts.
    pub locals: [u64; 8],
}

impl Control {
    /// What `key_is_right` keeps if an NMI comes before the master key has been checked.
    pub const UNCHECKED: u32 = u32::MAX;

    /// Tells the assembly which features its steps may use.
    pub fn allow(&mut self, features: Features) {
        self.uses_avx512 = if features >= Features::Avx512 { u32::MAX } else { 0 };
    }
}

/// The memory of one operation. It holds only sealed and public data, but for a key while it is
/// imported and a master key during a rewrap. All-zero bytes are a valid value.
#[repr(C, align(64))]
pub struct Workspace<Body: ?Sized = [u8; BODY_BYTES]> {
    pub(crate) control: Control,
    pub(crate) steps: [Entry; STEPS],
    pub(crate) body: Body,
}

/// A workspace that suits every operation.
pub type LargeWorkspace = Workspace<[u8; MAX_BODY_BYTES]>;

impl Workspace {
    /// The offset of the [`Control`] block.
    pub const CONTROL: usize = offset_of!(Self, control);
    /// The offset of the first step.
    pub const STEPS: usize = offset_of!(Self, steps);
    /// The offset of the body. Every [`Tile`] lies a whole number of tiles from here.
    pub const BODY: usize = offset_of!(Self, body);

    /// An empty workspace. It is too large for a kernel stack: allocate zeroed memory there.
    pub const fn new() -> Self {
        Self::empty()
    }
}

impl<const N: usize> Workspace<[u8; N]> {
    const fn empty() -> Self {
        Self {
            control: Control {
                fresh: [0; 16],
                count: [0; 16],
                counter: [0; 16],
                counter_at_exit: 0,
                cursor: Cursor::new(0, 0),
                key_is_right: 0,
                verdict: 0,
                step: [0; 4],
                refused: 0,
                uses_avx512: 0,
                parity: Parity { value: 0, state: Parity::UNUSED },
                locals: [0; 8],
            },
            steps: [[0; 4]; STEPS],
            body: [0; N],
        }
    }
}

impl<const N: usize> Default for Workspace<[u8; N]> {
    fn default() -> Self {
        Self::empty()
    }
}
