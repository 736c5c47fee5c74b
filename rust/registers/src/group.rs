//! A curve's group: scalars modulo its order, and multiples of points.

use crate::layout::{Field, TILE_BITS, TILE_BYTES};
use crate::machine::{copy_reversed, Machine};
use crate::modulus::Modulus;
use crate::sealed::Sealed;
use tinkey_core::curve::{Curve, MAX_ELEMENT_LEN};
use tinkey_core::Error;

/// A declassified coordinate or scalar, big-endian at the end of a tile.
#[derive(Clone, Copy)]
pub(crate) struct Element {
    tile: [u8; TILE_BYTES],
    len: usize,
}

impl core::ops::Deref for Element {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.tile[TILE_BYTES - self.len..]
    }
}

impl Element {
    pub(crate) fn is_zero(&self) -> bool {
        self.tile == [0; TILE_BYTES]
    }

    /// The bytes in the other order, as the 25519 curves write them.
    pub(crate) fn write_little_endian(&self, output: &mut [u8]) {
        copy_reversed(output, self);
    }
}

/// One curve on one machine.
#[derive(Clone, Copy)]
pub(crate) struct Group<'m, 'a> {
    pub(crate) machine: &'m Machine<'a>,
    pub(crate) curve: Curve,
}

impl<'m, 'a> Group<'m, 'a> {
    /// The order, for [`Group::scalars`].
    pub(crate) fn order(&self) -> Sealed<'m> {
        self.machine.number(1, self.curve.parameters().order)
    }

    /// Arithmetic modulo the order.
    pub(crate) fn scalars<'o>(&'o self, order: &'o Sealed<'o>) -> Modulus<'o, 'a> {
        Modulus::with_one(self.machine, order, self.radix_power(1))
    }

    /// R or R² modulo the order.
    pub(crate) fn radix_power(&self, exponent: usize) -> Sealed<'m> {
        const fn both(curve: Curve) -> [[u8; MAX_ELEMENT_LEN]; 2] {
            [
                power_of_two(TILE_BITS, curve.parameters().order),
                power_of_two(2 * TILE_BITS, curve.parameters().order),
            ]
        }
        let powers = match self.curve {
            Curve::P256 => const { &both(Curve::P256) },
            Curve::P384 => const { &both(Curve::P384) },
            Curve::Ed25519 | Curve::X25519 => const { &both(Curve::Ed25519) },
            Curve::K163 => const { &both(Curve::K163) },
        };
        self.machine.number(1, &powers[exponent - 1])
    }

    /// The first 32 bytes of `tile`, with the bits set and cleared that RFC 7748 asks for.
    pub(crate) fn clamp(&self, tile: &Sealed<'_>) -> Sealed<'m> {
        let keep = self.machine.load(1, |bytes| {
            bytes[..32].fill(0xff);
            (bytes[0], bytes[31]) = (0xf8, 0x7f);
        });
        self.machine.mask(tile, &keep, &self.machine.power_of_two(1, 254))
    }

    /// The first `coordinates` of `scalar G`, for a scalar below the order. They are zeros if the
    /// comb cannot reach that point.
    pub(crate) fn multiple_of_base(&self, scalar: &Sealed<'_>, coordinates: usize) -> Sealed<'m> {
        let point = self.machine.comb(self.curve, scalar);
        let (numerators, z) = (point.piece(0, coordinates), point.piece(2, 1));
        self.machine.divide(Field::coordinates(self.curve), &numerators, &z)
    }

    /// The x of `scalar P`, and if `N` is 2 that of `(scalar + 1) P`, for the P with this
    /// big-endian x. Infinity gives zero.
    pub(crate) fn multiples<const N: usize>(
        &self,
        scalar: &Sealed<'_>,
        x: &[u8],
    ) -> [Sealed<'m>; N] {
        let machine = self.machine;
        let bits = match self.curve {
            Curve::X25519 => 255,
            Curve::K163 => 163,
            curve => 8 * curve.element_len(),
        };
        let start = machine.load(4, |bytes| {
            (bytes[0], bytes[3 * TILE_BYTES]) = (1, 1);
            copy_reversed(&mut bytes[2 * TILE_BYTES..], x);
        });
        let state = machine.ladder(self.curve, start, scalar, bits, &machine.number(1, x));
        core::array::from_fn(|point| {
            let [x, z] = [0, 1].map(|index| state.piece(2 * point + index, 1));
            machine.divide(Field::coordinates(self.curve), &x, &z)
        })
    }

    /// Makes each of the `N` tiles of `elements` public. They have no witness, and so no fault check.
    pub(crate) fn declassify<const N: usize>(
        &self,
        elements: &Sealed<'_>,
    ) -> Result<[Element; N], Error> {
        let mut tiles = [[0; TILE_BYTES]; N];
        self.machine.declassify(elements, elements, tiles.as_flattened_mut())?;
        tiles.reverse();
        Ok(tiles.map(|tile| Element { tile, len: self.curve.element_len() }))
    }
}

/// `2^exponent mod modulus`, both big-endian, for the compiler to work out.
const fn power_of_two(mut exponent: usize, modulus: &[u8]) -> [u8; MAX_ELEMENT_LEN] {
    const LAST: usize = MAX_ELEMENT_LEN - 1;
    let mut power = [0; MAX_ELEMENT_LEN];
    power[LAST] = 1;
    while exponent > 0 {
        // Twice the power, and that less the modulus, a byte at a time.
        let (mut reduced, mut carry, mut borrow, mut place) = (power, 0, 0, 0);
        while place <= LAST {
            carry += 2 * power[LAST - place] as i32;
            power[LAST - place] = carry as u8;
            borrow += carry & 0xff;
            if place < modulus.len() {
                borrow -= modulus[modulus.len() - 1 - place] as i32;
            }
            reduced[LAST - place] = borrow as u8;
            (carry, borrow, place) = (carry >> 8, borrow >> 8, place + 1);
        }
        if carry + borrow >= 0 {
            power = reduced;
        }
        exponent -= 1;
    }
    power
}
