//! The comb with AVX-512 IFMA. Two sums grow side by side, in the two halves of each pack: one takes
//! the even windows, and the other the odd ones. At the end they are added.

use crate::asm::{at, Address, Asm, Gpr, Lanes, Mask, Vector, K, RAX, RBX, RDI, RDX, RSI};
use crate::control::{local, switch_on_curve};
use crate::ifma;
use crate::multiples::{self, ENTRIES};
use crate::pack::{twice, Pack, Packs};
use crate::parity::{self, ROW_CHECK};
use crate::recode::OddWindows;
use num_bigint::BigUint;
use tinkey_core::curve::Curve;
use tinkey_core::descriptor::Shape;
use tinkey_registers::step::{at::CombIfma, has_comb, has_packs};

const AT: CombIfma = CombIfma::AT;

/// Points to the table's row for the next even window.
const ROW: Gpr = RSI;
/// Has the four bits of each half of a pack set if that half's latest point must be subtracted.
const SIGNS: Gpr = RBX;
/// The bytes of a coordinate in the table.
const COORDINATE: usize = 32;

/// The bytes of a row whose points have so many `coordinates`.
const fn row_bytes(coordinates: usize) -> usize {
    ENTRIES * coordinates * COORDINATE + ROW_CHECK
}

/// The same point as `comb::comb` gives, though X, Y and Z may have another common factor.
///
/// - Bounds: `scalar` is below the order. On a Weierstrass curve, Z is zero for the few scalars that
///   [`Comb::weierstrass`] cannot reach.
/// - Reads `scalar`. Writes `out`.
pub(super) fn comb(asm: &Asm) {
    asm.unseal_accumulator(asm.point(RSI, AT.scalar));
    ifma::with_all_vectors(asm, || {
        let is_served = |curve| has_comb(curve) && has_packs(curve);
        switch_on_curve(asm, AT.curve, is_served, |curve| on(asm, curve));
    });
}

fn on(asm: &Asm, curve: Curve) {
    let comb = Comb { asm, f: Packs::new(asm, curve), windows: OddWindows::new(asm, curve, 2) };
    comb.windows.begin();
    asm.lea(ROW, multiples::table(asm, curve));
    let point = match curve.shape() {
        Shape::Weierstrass(_) => comb.weierstrass(),
        Shape::Edwards25519 => {
            comb.edwards(&BigUint::from_bytes_be(curve.parameters().coefficient))
        }
        Shape::Koblitz163 | Shape::Montgomery25519 => unreachable!("{curve:?} has no comb"),
    };
    comb.f.seal(point, asm.point(RSI, AT.out));
}

struct Comb<'a> {
    asm: &'a Asm,
    f: Packs<'a>,
    windows: OddWindows<'a>,
}

impl<'a> Comb<'a> {
    /// Adds up in the coordinates (X, Y, Z², Z³), where x = X / Z² and y = Y / Z³.
    ///
    /// The formula fails for two points with the same x. Within either sum that cannot happen, as each
    /// multiple is farther from zero, modulo the order, than all before it together. That holds for
    /// P-256's top window too, whose two possible multiples both lie near half the order. In the last
    /// addition it does fail, for zero and one other scalar. They give Z = 0, which callers refuse.
    fn weierstrass(&self) -> Pack<'a> {
        let (asm, f) = (self.asm, &self.f);
        // The table is in Montgomery form for 2^256.
        let scale = 1 << (f.radix_bits() - 8 * COORDINATE);
        let entries = || {
            let [even, odd] = &self.next_rows(2, |row, index| self.scan(row, index, 2, 0));
            f.pack(&[even, even, odd, odd].map(Vector::zmm), 2)
        };
        let advance = || _ = asm.add(ROW, 2 * row_bytes(2));
        let [first, second] = [(); 2].map(|()| {
            let mut points = entries();
            self.negate(&mut points, SIGNS, &[1]);
            advance();
            points
        });
        let ([x, y, ..], [u, s, ..]) = (first.elements::<8>(), second.elements::<8>());
        let one = f.constant(1u8);
        let state =
            [[(u - x) * scale, (s - y) * scale, one, one], [x * scale, y * scale, one, one]];
        let state = state.map(|sums| f.operand(twice(sums)));
        drop((first, second));

        asm.mov(local::OUTER, self.windows.count / 2 - 1).sub(ROW, 2 * row_bytes(2));
        let [differences, sums] = Pack::repeat(local::OUTER, state, |state| {
            // The last round looks ahead to no point, so it may take any.
            asm.unless(local::OUTER, 1, advance);
            self.add_and_look_ahead(state, Some((entries(), scale)))
        });

        // Bring both sums to the same Z.
        let ([.., zz1, zzz1, _, _, zz2, zzz2], [x1, y1, _, _, x2, y2, _, _]) =
            (differences.elements::<8>(), sums.elements());
        let left = f.operand([x1, y1, zz1, zzz1, x2, y2]);
        let both = f.multiply(&left, &f.operand([zz2, zzz2, zz2, zzz2, zz1, zzz1]));
        drop((left, differences, sums));
        let [x, y, zz, zzz, u, s] = both.elements();
        let state = [[u - x, s - y, zz, zzz], [x, y, zz, zzz]].map(|sums| f.operand(twice(sums)));
        drop(both);

        let [differences, sum] = self.add_and_look_ahead(state, None);
        let ([_, _, zz, zzz, ..], [x, y, ..]) = (differences.elements::<8>(), sum.elements::<8>());
        f.multiply(&f.operand([x, y, zz]), &f.operand([zzz, zz, zzz]))
    }

    /// Adds a point (U, S, Z², Z³) to (X, Y, Z², Z³), in three rounds. The state is (U - X, S - Y, Z², Z³)
    /// and (X, Y). The rounds have room to bring the `next` affine point to the sum's Z, which gives
    /// the next U and S once it is multiplied by its scale.
    fn add_and_look_ahead(
        &self,
        [differences, point]: [Pack<'a>; 2],
        next: Option<(Pack<'_>, i32)>,
    ) -> [Pack<'a>; 2] {
        let (f, scale) = (&self.f, next.as_ref().map_or(1, |&(_, scale)| scale));
        let [p, r, zz, zzz, ..] = differences.elements::<8>();
        let right = next.map(|(next, _)| {
            let [_, _, x, y, ..] = next.elements::<8>();
            f.operand(twice([p, r, x, y]))
        });
        let first = f.tighten(f.multiply(&differences, right.as_ref().unwrap_or(&differences)));
        drop(right);

        let ([pp, rr, x_zz, y_zzz, ..], [x, y, ..]) =
            (first.elements::<8>(), point.elements::<8>());
        let left = f.operand(twice([p, x, zz, x_zz]));
        let kept = f.operand(twice([r, y, zzz, y_zzz]));
        drop((differences, point));
        let second = f.multiply(&left, &f.operand(twice([pp; 4])));
        drop(left);

        let [ppp, q, zz, u, ..] = second.elements::<8>();
        let right = f.operand(twice([q * 3 + ppp - rr, ppp, ppp, ppp]));
        let sums = f.gather(twice([u * scale + ppp + q * 2 - rr, rr - ppp - q * 2, zz]));
        drop((first, second));
        let mut third = f.multiply(&kept, &right);
        drop((kept, right));

        self.negate(&mut third, SIGNS, &[3]);
        let ([p, x, zz, ..], [r_q, y_ppp, zzz, s, ..]) =
            (sums.elements::<8>(), third.elements::<8>());
        let differences = f.operand(twice([p, s * scale - r_q + y_ppp, zz, zzz]));
        [differences, f.operand(twice([x, r_q - y_ppp]))]
    }

    /// Adds up in extended coordinates (X, Y, Z, T), with the formula of `comb`.
    ///
    /// To subtract a point, it adds that to minus the sum, and keeps minus the result.
    fn edwards(&self, d: &BigUint) -> Pack<'a> {
        let (asm, f, flips) = (self.asm, &self.f, RDI);
        let [zero, one, two] = [0u8, 1, 2].map(|number| f.constant(number));
        let neutral = f.gather(twice([zero, one, one, zero])).like_a_product();
        asm.mov(local::OUTER, self.windows.count / 2).clear(SIGNS);
        let [mut sums] = Pack::repeat(local::OUTER, [neutral], |[mut sums]| {
            asm.mov(flips, SIGNS);
            let entries = self.next_rows(3, |row, index| {
                let parts = [0, 2].map(|first| self.scan(row, index, 3, first));
                asm.vporq(parts[1].zmm(), parts[1].zmm(), asm.constant(&[0, 0, 0, 0, 2, 0, 0, 0]));
                parts
            });
            let points =
                f.pack(&entries.as_flattened().iter().map(Vector::zmm).collect::<Vec<_>>(), 2);
            drop(entries);
            asm.add(ROW, 2 * row_bytes(3)).xor(flips, SIGNS);
            self.negate(&mut sums, flips, &[0, 3]);
            [self.add_extended(sums, points)]
        });
        self.negate(&mut sums, SIGNS, &[0, 3]);

        let [.., x, y, z, t] = sums.elements::<8>();
        let (odd, factors) = ([y + x, y - x, t, z], [one, one, f.constant(d * 2u8), two]);
        let point = f.multiply(&f.operand(odd), &f.operand(factors));
        let point = f.operand(twice(point.elements::<4>()));
        let sum = self.add_extended(sums, point);
        let [x, y, z, ..] = sum.elements::<8>();
        f.gather([x, y, z])
    }

    /// `sum + point`, where the point is (Y + X, Y - X, 2dT, 2Z).
    fn add_extended(&self, sum: Pack<'a>, point: Pack<'_>) -> Pack<'a> {
        let (f, [x, y, z, t, ..]) = (&self.f, sum.elements::<8>());
        let left = f.operand(twice([y + x, y - x, t, z]));
        drop(sum);
        let first = f.multiply(&{ left }, &{ point });
        let [b, a, c, d, ..] = first.elements::<8>();
        let left = f.operand(twice([b - a, b + a, d + c, d - c]));
        drop(first);
        let [e, h, g, rest, ..] = left.elements::<8>();
        let operands = [[e, h, g, e], [rest, g, rest, h]].map(|sums| f.operand(twice(sums)));
        drop(left);
        f.multiply(&operands[0], &operands[1])
    }

    /// Takes two windows off the scalar, and gives `scan` the row and the index's bits for each. A point
    /// has so many `coordinates`. Sets [`SIGNS`].
    fn next_rows<T>(&self, coordinates: usize, scan: impl Fn(Address, &[Mask]) -> T) -> [T; 2] {
        let (asm, index, is_negative) = (self.asm, RAX, RDX);
        let bits = &K[2..][..ENTRIES.ilog2() as usize];
        asm.clear(SIGNS);
        let points = [0, 1].map(|half| {
            self.windows.next(index, is_negative);
            asm.and(is_negative.dword(), 0xf << (4 * half)).or(SIGNS, is_negative);
            let indices = asm.vector();
            asm.vpbroadcastq_in(indices.zmm(), index);
            for (bit, &mask) in bits.iter().enumerate() {
                asm.vptestmq(mask, indices.zmm(), asm.constant(&[1 << bit; 8]));
            }
            drop(indices);
            scan(at(ROW).plus(half * row_bytes(coordinates)), bits)
        });
        parity::check_rows(asm, at(ROW), 2 * row_bytes(coordinates));
        points
    }

    /// Up to two coordinates, from the `first` on, of the point whose index has these `bits`. Each point
    /// is read whole, and each bit then keeps one half of those that are left.
    fn scan(&self, row: Address, bits: &[Mask], coordinates: usize, first: usize) -> Vector<'a> {
        let Some((&top, lower)) = bits.split_last() else {
            let point = self.asm.vector();
            let lanes: Lanes<'_> = if coordinates - first > 1 { point.zmm() } else { point.ymm() };
            self.asm.vmovdqu64(lanes, row.plus(first * COORDINATE));
            return point;
        };
        let rows = [row, row.plus((coordinates * COORDINATE) << lower.len())];
        let [low, high] = rows.map(|row| self.scan(row, lower, coordinates, first));
        self.asm.vmovdqa64(low.zmm().only(top), high.zmm());
        low
    }

    /// Negates some `elements` of each half that has its bits set in `signs`.
    fn negate(&self, pack: &mut Pack<'_>, signs: Gpr, elements: &[usize]) {
        let words: usize = elements.iter().map(|element| 0x11 << element).sum();
        self.asm.mov(RAX, signs).and(RAX.dword(), words);
        pack.negate_where(RAX);
    }
}
