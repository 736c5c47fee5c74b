//! A curve's group: scalars modulo its order, and multiples of points.

use crate::features::Features;
use crate::layout::Needs;
use crate::machine::{copy_reversed, Machine};
use crate::modulus::Modulus;
use crate::parity::Watched;
use crate::place::Sealed;
use crate::radix;
use crate::step::{has_packs, typed, Field, MAX_LADDER_BITS};
use crate::workspace::{TILE_BITS, TILE_BYTES};
use tinkey_core::curve::{Curve, DRAW_BITS, PRIVATE_LEN};
use tinkey_core::descriptor::Shape;
use tinkey_core::Error;

/// What all operations on a curve have in common. The widest number is the state of a ladder.
pub(crate) const NEEDS: Needs = Needs {
    number_tiles: 4,
    key_tiles: 1,
    scratch_tiles: 2,
    public_bytes: 16 * TILE_BYTES,
    ..Needs::NOTHING
};

/// The same for an operation that uses a key, and so must [`Group::release`] its result.
pub(crate) const WITH_PARITY: Needs = Needs { keeps_parity: true, ..NEEDS };

const _: () = assert!(PRIVATE_LEN == TILE_BYTES, "the private part of a key is one tile");
const _: () = assert!(DRAW_BITS == TILE_BITS, "keys and nonces are drawn as one tile");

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
        Modulus::with_one(self.machine, order, self.tile(&radix::of(self.curve).first))
    }

    /// R² modulo the order.
    pub(crate) fn radix_squared(&self) -> Sealed<'m> {
        self.tile(&radix::of(self.curve).second)
    }

    /// Whether the routines for IFMA serve this curve on this CPU.
    pub(crate) fn takes_packs(&self) -> bool {
        has_packs(self.curve) && self.machine.queue().features() >= Features::Avx512
    }

    fn tile(&self, little_endian: &[u8; TILE_BYTES]) -> Sealed<'m> {
        self.machine.load(1, |bytes| bytes.copy_from_slice(little_endian))
    }

    /// Each tile of `a` divided by `b`.
    pub(crate) fn divide(&self, field: Field, a: &Sealed<'_>, b: &Sealed<'_>) -> Sealed<'m> {
        let (machine, tiles) = (self.machine, a.tiles());
        machine.compute(tiles, |out| machine.push(typed::Divide { field, tiles, out, a, b }))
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
        let Self { machine, curve } = *self;
        let point = machine.compute(3, |out| match self.takes_packs() {
            true => machine.push(typed::CombIfma { curve, out, scalar }),
            false => machine.push(typed::Comb { curve, out, scalar }),
        });
        let (numerators, z) = (point.piece(0, coordinates), point.piece(2, 1));
        self.divide(Field::coordinates(curve), &numerators, &z)
    }

    /// The x of `scalar P`, and if `N` is 2 that of `(scalar + 1) P`, for the P with this
    /// big-endian x. Infinity gives zero.
    pub(crate) fn multiples<const N: usize>(
        &self,
        scalar: &Sealed<'_>,
        x: &[u8],
    ) -> [Sealed<'m>; N] {
        let Self { machine, curve } = *self;
        let bits = match curve.shape() {
            Shape::Weierstrass(_) | Shape::Koblitz163 => curve.order_bits(),
            // A clamped scalar is not reduced.
            Shape::Edwards25519 | Shape::Montgomery25519 => 255,
        };
        // The ladder starts from infinity, which is (1 : 0), and from (x : 1).
        let mut state = machine.load(4, |bytes| {
            (bytes[0], bytes[3 * TILE_BYTES]) = (1, 1);
            copy_reversed(&mut bytes[2 * TILE_BYTES..], x);
        });
        let x = &machine.number(1, x);
        for start in (0..bits).step_by(MAX_LADDER_BITS).rev() {
            state = machine.compute(4, |out| {
                let (count, state) = (MAX_LADDER_BITS.min(bits - start), &state);
                if self.takes_packs() {
                    machine.push(typed::LadderIfma { curve, count, start, out, state, scalar, x });
                } else {
                    machine.push(typed::Ladder { curve, count, start, out, state, scalar, x });
                }
            });
        }
        core::array::from_fn(|point| {
            let [x, z] = [0, 1].map(|index| state.piece(2 * point + index, 1));
            self.divide(Field::coordinates(curve), &x, &z)
        })
    }

    /// Makes each of the `N` tiles of `elements` public, with no check for faults.
    pub(crate) fn declassify<const N: usize>(
        &self,
        elements: &Sealed<'_>,
    ) -> Result<[Element; N], Error> {
        self.declassify_with_witness(elements, elements)
    }

    /// Declassifies the `result` of an operation, unless a bit has flipped in its workspace or in
    /// its `request`. A flip after the check makes the result differ from the copy taken before.
    pub(crate) fn release<const N: usize>(
        &self,
        result: &Sealed<'_>,
        request: &[Watched<'_>],
    ) -> Result<[Element; N], Error> {
        let witness = self.machine.compute(N, |out| self.machine.copy(out, result));
        request.iter().try_for_each(Watched::check)?;
        self.machine.queue().check_parity();
        self.declassify_with_witness(result, &witness)
    }

    fn declassify_with_witness<const N: usize>(
        &self,
        elements: &Sealed<'_>,
        witness: &Sealed<'_>,
    ) -> Result<[Element; N], Error> {
        let mut tiles = [[0; TILE_BYTES]; N];
        self.machine.declassify(elements, witness, tiles.as_flattened_mut())?;
        tiles.reverse();
        Ok(tiles.map(|tile| Element { tile, len: self.curve.element_len() }))
    }
}
