//! A curve's group: scalars modulo its order, and multiples of points.

use crate::features::Features;
use crate::layout::{Layout, Needs};
use crate::machine::{copy_reversed, Machine};
use crate::modulus::Modulus;
use crate::parity::Watched;
use crate::place::Sealed;
use crate::radix;
use crate::step::{has_packs, is_wide, tiles_of, typed, windows_of, Field};
use crate::step::{
    COMB_SCRATCH, LADDER_SCRATCH, MAX_LADDER_BITS, MAX_WIDE_LADDER_BITS, MAX_WINDOWS, WINDOW_BITS,
};
use crate::workspace::TILE_BYTES;
use tinkey_core::curve::{Curve, MAX_ELEMENT_LEN};
use tinkey_core::descriptor::Shape;
use tinkey_core::{for_every_curve, Error};

/// What all operations on a curve have in common, unless it is wide. The widest number is the state of
/// a ladder.
pub(crate) const NEEDS: Needs = Needs {
    number_tiles: 4,
    key_tiles: 1,
    scratch_tiles: 2,
    public_bytes: 16 * TILE_BYTES,
    ..Needs::NOTHING
};

/// The same for an operation that uses a key, and so must [`Group::release`] its result.
pub(crate) const WITH_PARITY: Needs = Needs { keeps_parity: true, ..NEEDS };

for_every_curve!(|curve| assert!(
    curve.private_len() == tiles_of(curve) * TILE_BYTES,
    "the private part of a key is as wide as a scalar"
));

/// The two layouts of an operation that wide curves have too. The parity takes a time in proportion to
/// the layout, so the other curves keep the smaller one.
pub(crate) struct Layouts {
    narrow: Layout,
    wide: Layout,
}

impl Layouts {
    /// `needs` are those on a curve that is not wide.
    pub(crate) const fn new(needs: Needs) -> Self {
        let (number_tiles, key_tiles) = (2 * needs.number_tiles, 2 * needs.key_tiles);
        // A wide division takes several steps, which have numbers of their own.
        let numbers = needs.numbers + 3;
        let wide =
            Needs { numbers, number_tiles, key_tiles, scratch_tiles: LADDER_SCRATCH, ..needs };
        Self { narrow: Layout::new(needs), wide: Layout::new(wide) }
    }

    pub(crate) fn on(&self, curve: Curve) -> &Layout {
        if is_wide(curve) {
            &self.wide
        } else {
            &self.narrow
        }
    }
}

/// A declassified coordinate or scalar, big-endian at the end of its bytes.
#[derive(Clone, Copy)]
pub(crate) struct Element {
    bytes: [u8; MAX_ELEMENT_LEN],
    len: usize,
}

impl core::ops::Deref for Element {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[MAX_ELEMENT_LEN - self.len..]
    }
}

impl Element {
    pub(crate) fn is_zero(&self) -> bool {
        self.bytes == [0; MAX_ELEMENT_LEN]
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
    /// The width of a coordinate or a scalar.
    pub(crate) fn tiles(&self) -> usize {
        tiles_of(self.curve)
    }

    /// Seals a public big-endian number, as wide as a coordinate or a scalar.
    pub(crate) fn number(&self, big_endian: &[u8]) -> Sealed<'m> {
        self.machine.number(self.tiles(), big_endian)
    }

    /// The order, for [`Group::scalars`].
    pub(crate) fn order(&self) -> Sealed<'m> {
        self.number(self.curve.parameters().order)
    }

    /// Arithmetic modulo the order.
    pub(crate) fn scalars<'o>(&'o self, order: &'o Sealed<'o>) -> Modulus<'o, 'a> {
        Modulus::with_one(self.machine, order, self.constant(&radix::of(self.curve).first))
            .without_ifma()
    }

    /// Arithmetic modulo any `prime`, of which only sums, differences and products may be used.
    pub(crate) fn modulo<'o>(&'o self, prime: &'o Sealed<'o>) -> Modulus<'o, 'a> {
        Modulus::with_one(self.machine, prime, self.number(&[1])).without_ifma()
    }

    /// R² modulo the order.
    pub(crate) fn radix_squared(&self) -> Sealed<'m> {
        self.constant(&radix::of(self.curve).second)
    }

    /// Whether the routines for IFMA serve this curve on this CPU.
    pub(crate) fn takes_packs(&self) -> bool {
        has_packs(self.curve) && self.machine.queue().features() >= Features::Avx512
    }

    fn constant(&self, little_endian: &[u8]) -> Sealed<'m> {
        self.machine
            .load(self.tiles(), |bytes| bytes.copy_from_slice(&little_endian[..bytes.len()]))
    }

    /// Each element of `a` divided by `b`.
    pub(crate) fn divide(&self, field: Field, a: &Sealed<'_>, b: &Sealed<'_>) -> Sealed<'m> {
        let (machine, tiles) = (self.machine, a.tiles());
        if !field.is_wide() {
            return machine
                .compute(tiles, |out| machine.push(typed::Divide { field, tiles, out, a, b }));
        }
        let reciprocal =
            machine.compute(2, |out| machine.push(typed::Reciprocal { field, out, a: b }));
        let (size, mut quotients) = (self.number(field.modulus()), machine.places.number(tiles));
        let modulus = self.modulo(&size);
        for index in 0..tiles / 2 {
            let quotient = modulus.multiply_reduced(&a.piece(index, 2), &reciprocal);
            machine.copy(quotients.piece_out(index, 2), &quotient);
        }
        quotients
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
        let (Self { machine, curve }, tiles) = (*self, self.tiles());
        let point = if is_wide(curve) {
            self.wide_comb(scalar)
        } else if self.takes_packs() {
            machine.compute(3, |out| machine.push(typed::CombIfma { curve, out, scalar }))
        } else {
            machine.compute(3, |out| machine.push(typed::Comb { curve, out, scalar }))
        };
        let (numerators, z) = (point.piece(0, coordinates * tiles), point.piece(2, tiles));
        self.divide(Field::coordinates(curve), &numerators, &z)
    }

    /// One step for all windows would take too long for a slice.
    fn wide_comb(&self, scalar: &Sealed<'_>) -> Sealed<'m> {
        let (Self { machine, curve }, order) = (*self, self.order());
        let offset = self.constant(&radix::of(curve).comb_offset);
        let digits = &self.scalars(&order).add(scalar, &offset);
        let (mut sum, mut cells) = (machine.load(6, |_| ()), machine.places.scratch(COMB_SCRATCH));
        for window in (0..windows_of(curve)).step_by(MAX_WINDOWS) {
            let (count, start) =
                (MAX_WINDOWS.min(windows_of(curve) - window), WINDOW_BITS * window);
            sum = machine.compute(6, |out| {
                let (sum, scratch) = (&sum, cells.out());
                machine.push(typed::CombWide {
                    curve,
                    count,
                    window,
                    start,
                    out,
                    sum,
                    digits,
                    scratch,
                });
            });
        }
        sum
    }

    /// The x of `scalar P`, and if `N` is 2 that of `(scalar + 1) P`, for the P with this
    /// big-endian x. Infinity gives zero.
    pub(crate) fn multiples<const N: usize>(
        &self,
        scalar: &Sealed<'_>,
        x: &[u8],
    ) -> [Sealed<'m>; N] {
        let Self { machine, curve } = *self;
        let mut bits = match curve.shape() {
            Shape::Weierstrass(_) | Shape::Koblitz163 => curve.order_bits(),
            // A clamped scalar is not reduced.
            Shape::Edwards25519 | Shape::Montgomery25519 => 255,
        };
        let tiles = self.tiles();
        // The ladder starts from infinity, which is (1 : 0), and from (x : 1).
        let mut state = machine.load(4 * tiles, |bytes| {
            (bytes[0], bytes[3 * tiles * TILE_BYTES]) = (1, 1);
            copy_reversed(&mut bytes[2 * tiles * TILE_BYTES..], x);
        });
        let x = &self.number(x);
        while bits > 0 {
            // The short step comes first, where the leak checker runs it over and over.
            let count = 1 + match is_wide(curve) {
                true => (bits - 1) % MAX_WIDE_LADDER_BITS,
                false => (bits - 1) % MAX_LADDER_BITS,
            };
            bits -= count;
            state = machine.compute(4 * tiles, |out| {
                let (start, state) = (bits, &state);
                if is_wide(curve) {
                    let mut cells = machine.places.scratch(LADDER_SCRATCH);
                    let scratch = cells.out();
                    machine.push(typed::LadderWide {
                        curve,
                        count,
                        start,
                        out,
                        state,
                        scalar,
                        x,
                        scratch,
                    });
                } else if self.takes_packs() {
                    machine.push(typed::LadderIfma { curve, count, start, out, state, scalar, x });
                } else {
                    machine.push(typed::Ladder { curve, count, start, out, state, scalar, x });
                }
            });
        }
        core::array::from_fn(|point| {
            let [x, z] = [0, 1].map(|index| state.piece(2 * point + index, tiles));
            self.divide(Field::coordinates(curve), &x, &z)
        })
    }

    /// Makes each of the `N` `elements` public, with no check for faults.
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
        let witness = self.machine.compute(result.tiles(), |out| self.machine.copy(out, result));
        request.iter().try_for_each(Watched::check)?;
        self.machine.queue().check_parity();
        self.declassify_with_witness(result, &witness)
    }

    fn declassify_with_witness<const N: usize>(
        &self,
        elements: &Sealed<'_>,
        witness: &Sealed<'_>,
    ) -> Result<[Element; N], Error> {
        let (mut room, len) = ([[0; 2 * TILE_BYTES]; N], self.curve.element_len());
        let big_endian = room.as_flattened_mut();
        self.machine.declassify(elements, witness, big_endian)?;
        Ok(core::array::from_fn(|index| {
            let end = big_endian.len() - index * self.tiles() * TILE_BYTES;
            let mut bytes = [0; MAX_ELEMENT_LEN];
            bytes[MAX_ELEMENT_LEN - len..].copy_from_slice(&big_endian[end - len..end]);
            Element { bytes, len }
        }))
    }
}
