//! The operands that choose among the forms of a routine. The generator writes one form for each
//! value that is allowed here, and the assembly refuses any other.

use crate::workspace::{TILE_BITS, TILE_BYTES};
use tinkey_core::curve::Curve;
use tinkey_core::descriptor::{Shape, Signing};
use tinkey_core::subkey;

/// The tiles of a coordinate or a scalar of `curve`.
pub const fn tiles_of(curve: Curve) -> usize {
    curve.element_len().div_ceil(TILE_BYTES)
}

/// Whether `curve` is *wide*: its numbers take two tiles, and it has routines of its own.
pub const fn is_wide(curve: Curve) -> bool {
    tiles_of(curve) > 1
}

/// Whether a comb multiplies the base point of `curve`.
pub const fn has_comb(curve: Curve) -> bool {
    match curve.shape() {
        Shape::Weierstrass(_) | Shape::Edwards25519 => true,
        Shape::Koblitz163 | Shape::Montgomery25519 => false,
    }
}

/// Whether a ladder multiplies the points of `curve`.
pub const fn has_ladder(curve: Curve) -> bool {
    match curve.shape() {
        Shape::Weierstrass(_) => curve.descriptor().derives,
        Shape::Koblitz163 | Shape::Montgomery25519 => true,
        Shape::Edwards25519 => false,
    }
}

/// Whether the routines for IFMA have forms for `curve`. Its coordinates then fit five digits.
pub const fn has_packs(curve: Curve) -> bool {
    // Any other curve is as right on the baseline's routines.
    matches!(curve, Curve::P256 | Curve::Ed25519 | Curve::X25519)
}

/// A field that [`Routine::Divide`](super::Routine::Divide) may work in, or if it is wide,
/// [`Routine::Reciprocal`](super::Routine::Reciprocal).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    /// That of a curve's coordinates.
    Coordinates(Curve),
    /// The numbers modulo a curve's order.
    Scalars(Curve),
}

impl Field {
    /// Every field that one of the routines has a form for.
    pub fn all() -> impl Iterator<Item = Self> {
        let both = |curve| [Self::Coordinates(curve), Self::Scalars(curve)];
        Curve::ALL.into_iter().flat_map(both).filter(|field| field.has_form())
    }

    /// The field of a curve's coordinates. The two 25519 curves share theirs.
    pub const fn coordinates(curve: Curve) -> Self {
        Self::Coordinates(match curve.shape() {
            Shape::Edwards25519 | Shape::Montgomery25519 => Curve::X25519,
            Shape::Weierstrass(_) | Shape::Koblitz163 => curve,
        })
    }

    /// Whether it belongs to a wide curve.
    pub const fn is_wide(self) -> bool {
        let (Self::Coordinates(curve) | Self::Scalars(curve)) = self;
        is_wide(curve)
    }

    /// The number of its elements, big-endian. Except on K-163, that is the prime.
    pub const fn modulus(self) -> &'static [u8] {
        match self {
            Self::Coordinates(curve) => curve.parameters().field_size,
            Self::Scalars(curve) => curve.parameters().order,
        }
    }

    /// Only ECDSA divides scalars.
    pub(super) fn has_form(self) -> bool {
        match self {
            Self::Coordinates(curve) => self == Self::coordinates(curve),
            Self::Scalars(curve) => {
                matches!(curve.descriptor().signing, Some(Signing::Ecdsa { .. }))
            }
        }
    }

    /// The field's number in a step.
    pub const fn number(self) -> usize {
        match self {
            Self::Coordinates(curve) => 2 * curve as usize,
            Self::Scalars(curve) => 2 * curve as usize + 1,
        }
    }
}

/// The bits of a digit, which is what AVX-512 IFMA multiplies.
pub const DIGIT_BITS: usize = 52;

/// How many numbers a routine for IFMA works on at once, and their width in bits. These are the ones
/// whose Montgomery products fit the registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Batch {
    /// Both halves of RSA-2048. Each fills the time for which the other waits.
    Two1024,
    /// One number of two tiles.
    One1024,
    /// One number of three tiles.
    One1536,
    /// One number of four tiles.
    One2048,
}

impl Batch {
    /// Every batch.
    pub const ALL: [Self; 4] = [Self::Two1024, Self::One1024, Self::One1536, Self::One2048];

    /// The batch of so many numbers of `tiles` each, if there is one.
    pub fn of(numbers: usize, tiles: usize) -> Option<Self> {
        Self::ALL.into_iter().find(|batch| (batch.numbers(), batch.tiles()) == (numbers, tiles))
    }

    /// How many numbers it has.
    pub const fn numbers(self) -> usize {
        match self {
            Self::Two1024 => 2,
            Self::One1024 | Self::One1536 | Self::One2048 => 1,
        }
    }

    /// The width of each.
    pub const fn tiles(self) -> usize {
        match self {
            Self::Two1024 | Self::One1024 => 2,
            Self::One1536 => 3,
            Self::One2048 => 4,
        }
    }

    /// The width of all, side by side.
    pub const fn all_tiles(self) -> usize {
        self.numbers() * self.tiles()
    }

    /// The digits of each number.
    pub const fn digits(self) -> usize {
        (self.tiles() * TILE_BITS).div_ceil(DIGIT_BITS)
    }

    /// How many more bits those digits have than its tiles.
    pub const fn spare_bits(self) -> usize {
        self.digits() * DIGIT_BITS - self.tiles() * TILE_BITS
    }
}

/// What a secret random number is for. Each purpose draws from a subkey of its own, whose label is
/// the purpose's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Purpose {
    /// A new key, or a base of a primality test.
    Generate = subkey::GENERATE,
    /// The nonce of an ECDSA signature.
    Nonce = subkey::NONCE,
    /// The scalar of an exchange of master keys.
    Exchange = subkey::EXCHANGE,
}

impl Purpose {
    /// Every purpose.
    pub const ALL: [Self; 3] = [Self::Generate, Self::Nonce, Self::Exchange];
}
