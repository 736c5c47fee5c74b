//! The terms of the routines for ML-DSA and ML-KEM.
//!
//! A sealed *polynomial* is its 256 coefficients in order, as signed numbers of 32 bits. A *list* is
//! polynomials side by side. The *NTT* is the number-theoretic transform of FIPS 204 and FIPS 203, with
//! its results in their order. A *stream* is sealed output of SHAKE256.

use crate::workspace::{TILE_BITS, TILE_BYTES};
use tinkey_core::lattice::{Dsa, Lattice, Scheme};

/// The coefficients of a polynomial.
pub const COEFFICIENTS: usize = 256;
/// The tiles of a polynomial.
pub const POLYNOMIAL: usize = 4 * COEFFICIENTS / TILE_BYTES;
/// The most polynomials in a list.
pub const MAX_LIST: usize = 8;
/// The bytes that SHAKE256 absorbs or gives with each permutation, which are a *block*.
pub const RATE: usize = 136;
/// The same for SHAKE128, which expands the public matrices.
pub const PUBLIC_RATE: usize = 168;
/// The words of a message that SHAKE128 expands: those of ρ, and one with two indices and padding.
pub const PUBLIC_SEED_WORDS: usize = 5;
/// The bytes in which four public states of Keccak lie, before and after a round.
pub const PUBLIC_SCRATCH: usize = 2 * 4 * 200;
/// The most blocks that one step absorbs: those of ML-KEM-1024's ciphertext and rejection key.
pub const MAX_SPONGE_BLOCKS: usize = 12;
/// The most tiles of a stream.
pub const MAX_STREAM_TILES: usize = 10;
/// How many states of Keccak fit AVX-512's registers.
pub const STREAMS: usize = 8;
/// What a [`Formula`] counts for a coefficient that is out of bounds. It is more than any hint's ones.
pub const FLAW: usize = 256;

/// The polynomials modulo x^256 + 1 and a prime q.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ring {
    /// ML-DSA's.
    Dsa,
    /// ML-KEM's.
    Kem,
}

impl Ring {
    /// Both rings.
    pub const ALL: [Self; 2] = [Self::Dsa, Self::Kem];

    /// The ring of a parameter set.
    pub const fn of(lattice: Lattice) -> Self {
        match lattice.scheme() {
            Scheme::Dsa(_) => Self::Dsa,
            Scheme::Kem(_) => Self::Kem,
        }
    }

    /// The prime.
    pub const fn q(self) -> i32 {
        match self {
            Self::Dsa => 8_380_417,
            Self::Kem => 3329,
        }
    }

    /// The bytes of one polynomial of a public matrix. A coefficient takes four of them, or two.
    pub const fn entry_len(self) -> usize {
        match self {
            Self::Dsa => 4 * COEFFICIENTS,
            Self::Kem => 2 * COEFFICIENTS,
        }
    }
}

/// The rows and the columns of the public matrix.
pub const fn shape_of(lattice: Lattice) -> (usize, usize) {
    match lattice.scheme() {
        Scheme::Dsa(dsa) => (dsa.rows, dsa.columns),
        Scheme::Kem(kem) => (kem.rank, kem.rank),
    }
}

/// The bytes of so many `rows` of a matrix, one after the other. A product reads a little past their
/// end, so a tile's worth of spare bytes follows.
pub const fn matrix_len(lattice: Lattice, rows: usize) -> usize {
    rows * shape_of(lattice).1 * Ring::of(lattice).entry_len() + TILE_BYTES
}

/// How a string stands for a polynomial. Each coefficient comes from a field of the same width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    /// ML-KEM's message: a bit, times (q + 1) / 2.
    Message,
    /// ML-KEM's noise: the sum of two bits, minus that of the next two.
    Noise,
    /// ML-DSA's mask: 2^17 minus the field.
    Mask17,
    /// ML-DSA's mask: 2^19 minus the field.
    Mask19,
}

impl Packing {
    /// Every packing.
    pub const ALL: [Self; 4] = [Self::Message, Self::Noise, Self::Mask17, Self::Mask19];

    /// The width of a field.
    pub const fn bits(self) -> usize {
        match self {
            Self::Message => 1,
            Self::Noise => 4,
            Self::Mask17 => 18,
            Self::Mask19 => 20,
        }
    }

    /// The tiles of the string.
    pub const fn tiles(self) -> usize {
        (COEFFICIENTS * self.bits()).div_ceil(TILE_BITS)
    }
}

/// What [`Routine::Map`](super::Routine::Map) makes of the coefficients a, b and c, and what it counts.
/// The functions are those of the two standards, and take any representative modulo q.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Formula {
    /// a + b.
    Sum,
    /// a. Counts a [`FLAW`] if that is not b.
    Same,
    /// The high part of Power2Round(a + b), which is ML-DSA's t₁.
    Top,
    /// (a + b mod q) - 2^13 c, which is ML-DSA's t₀.
    Remainder,
    /// a modulo ML-KEM's q, from 0 on.
    Reduced,
    /// Decompress(a) from so many bits.
    Decompressed(usize),
    /// Compress(a - b) to one bit, which is ML-KEM's message.
    Message,
    /// Compress(a + b) to so many bits. Counts one if that is not c.
    Compressed(usize),
    /// HighBits(a).
    High(&'static Dsa),
    /// a + b. Counts a [`FLAW`] if its absolute value reaches γ₁ - β.
    Response(&'static Dsa),
    /// MakeHint(-c, a - b + c), which it also counts. Counts a [`FLAW`] if the absolute value of
    /// LowBits(a - b) reaches γ₂ - β, or that of c reaches γ₂.
    Hint(&'static Dsa),
    /// UseHint(c, a - b).
    Hinted(&'static Dsa),
}

impl Formula {
    /// Every formula that the routine has a form for.
    pub fn all() -> impl Iterator<Item = Self> {
        let of_set = |dsa| [Self::High, Self::Response, Self::Hint, Self::Hinted].map(|f| f(dsa));
        let of_width = |bits| [Self::Decompressed(bits), Self::Compressed(bits)];
        (Lattice::ALL.into_iter().filter_map(Lattice::dsa).flat_map(of_set))
            .chain([4, 5, 10, 11].into_iter().flat_map(of_width))
            .chain([
                Self::Message,
                Self::Sum,
                Self::Same,
                Self::Top,
                Self::Remainder,
                Self::Reduced,
            ])
    }

    /// Its number in a step.
    pub const fn number(self) -> usize {
        let (kind, parameter) = match self {
            Self::Sum => (0, 0),
            Self::Top => (1, 0),
            Self::Remainder => (2, 0),
            Self::Reduced => (3, 0),
            Self::Compressed(bits) => (4, bits),
            Self::High(dsa) => (5, dsa.rows),
            Self::Response(dsa) => (6, dsa.rows),
            Self::Hint(dsa) => (7, dsa.rows),
            Self::Hinted(dsa) => (8, dsa.rows),
            Self::Decompressed(bits) => (9, bits),
            Self::Message => (10, 0),
            Self::Same => (11, 0),
        };
        kind << 8 | parameter
    }

    /// How many of a, b and c it reads.
    pub const fn inputs(self) -> usize {
        match self {
            Self::Reduced | Self::Decompressed(_) | Self::High(_) => 1,
            Self::Sum | Self::Same | Self::Top | Self::Message | Self::Response(_) => 2,
            Self::Remainder | Self::Compressed(_) | Self::Hint(_) | Self::Hinted(_) => 3,
        }
    }
}
