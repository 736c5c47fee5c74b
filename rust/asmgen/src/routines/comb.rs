//! Multiples of a curve's base point G, from tables of public points.
//!
//! Window i of a number m, with the value w, stands for the odd digit 2w - 31, and adds that times
//! 32^i G / 2. Over L bits the sum is (m - (2^L - 1) / 2) G, so m is the scalar plus a constant.
//! No digit is zero, so infinity is never added, and a table needs only the 16 positive digits.

use crate::asm::{Asm, Mmx, MM, RAX, RCX, RSI};
use crate::control::{local, value};
use crate::field::{self, Field, Group, Prime, Value};
use crate::limb::ACCUMULATOR;
use crate::multiples::{self, ENTRIES};
use crate::scan::Table;
use num_bigint::BigUint;
use tinkey_core::curve::Curve;
use tinkey_core::descriptor::Shape;
use tinkey_registers::step::{at, has_comb, WINDOW_BITS};

const AT: at::Comb = at::Comb::AT;

/// All ones if the latest digit is negative, and otherwise zero.
const IS_NEGATIVE: Mmx = MM[6];

/// `out = (X, Y, Z)`, with `(X / Z, Y / Z) = scalar × G` on `curve`.
///
/// - Bounds: `scalar` is below the order. The results are in the field's own form. On a Weierstrass
///   curve, Z is zero for the few scalars that [`Comb::weierstrass`] cannot reach.
/// - Reads `scalar`. Writes `out`.
pub(super) fn comb(asm: &Asm) {
    let curves = Curve::ALL.into_iter().filter(|&curve| has_comb(curve));
    let identify = |curve: Curve| (curve as usize, format!("{curve:?}"));
    asm.without_round_keys(|| {
        asm.switch(value(AT.curve), curves, identify, |curve| on(asm, curve))
    });
}

fn on(asm: &Asm, curve: Curve) {
    let f = &*field::of_coordinates(asm, curve);
    let order = Prime::new(asm, curve.parameters().order);
    let windows = curve.order_bits().div_ceil(WINDOW_BITS);
    let (point, digits) = (f.group(), f.group());
    let (coordinates, [scalar]) = (point.values(), &digits.values());

    let half = (order.size() + 1u8) / 2u8;
    let offset = ((BigUint::from(1u8) << (windows * WINDOW_BITS)) - 1u8) * half % order.size();
    scalar.unseal(asm, asm.point(RSI, AT.scalar), 0);
    (&order as &dyn Field).take(scalar).plus(&order.plain(&offset)).to(scalar);

    let table = multiples::table(curve, windows);
    let table: Vec<_> = table.iter().flat_map(|number| f.encode(number)).collect();
    asm.lea(RAX, asm.constant(&table)).mov(local::SOURCE, RAX);
    let comb = Comb { asm, f, order: &order, scalar, windows };
    match curve.shape() {
        // The comb only adds different points, and that formula is the same for every a.
        Shape::Weierstrass(_) => comb.weierstrass(&coordinates),
        Shape::Edwards25519 => comb.edwards(&coordinates),
        Shape::Koblitz163 | Shape::Montgomery25519 => unreachable!("{curve:?} has no comb"),
    }
    let out = asm.point(RSI, AT.out);
    coordinates.iter().enumerate().for_each(|(tile, value)| value.seal(asm, out, tile));
}

struct Comb<'a> {
    asm: &'a Asm,
    f: &'a dyn Field,
    order: &'a Prime<'a>,
    scalar: &'a Value<'a>,
    windows: usize,
}

impl Comb<'_> {
    /// Adds up in Jacobian coordinates.
    ///
    /// The formula fails if the sum so far is plus or minus the next point. That sum is an odd
    /// multiple of G / 2 below 32^i, so this can happen only in the last window, where the order
    /// wraps around: for zero and at most two other scalars. They give Z = 0, which callers refuse.
    fn weierstrass(&self, [x, y, z]: &[Value<'_>; 3]) {
        let (f, entry, temporary) = (self.f, [self.f.group(), self.f.group()], self.f.group());
        let ([[h], [r]], [a]) = (&entry.each_ref().map(Group::values), &temporary.values());
        let next_point = || {
            self.scan(&entry);
            self.negate_if_negative(&entry[1], &temporary);
        };
        next_point();
        for (to, from) in [(x, h), (y, r), (z, &f.constant(&1u8.into()))] {
            to.copy_from(self.asm, from);
        }
        self.repeat(self.windows - 1, || {
            next_point();
            f.take(r).times(z).to(r);
            f.take(z).squared().to(a);
            f.take(h).times(a).minus(x).to(h);
            f.take(r).times(a).minus(y).to(r);
            f.take(h).squared().to(a);
            f.take(z).times(h).to(z);
            f.take(h).times(a).to(h);
            f.take(x).times(a).to(a);
            f.take(r).squared().minus(h).minus(a).minus(a).to(x);
            f.take(y).times(h).to(h);
            f.take(a).minus(x).times(r).minus(h).to(y);
        });
        f.take(x).times(z).to(x);
        f.take(z).squared().times(z).to(z);
    }

    /// Adds up in extended coordinates, with the complete formula of Hisil, Wong, Carter and Dawson.
    fn edwards(&self, [x, y, z]: &[Value<'_>; 3]) {
        let (f, entry) = (self.f, [self.f.group(), self.f.group(), self.f.group()]);
        let (extension, temporary) = (f.group(), f.group());
        let [[b], [a], [c]] = &entry.each_ref().map(Group::values);
        let ([t], [e]) = (&extension.values(), &temporary.values());
        f.take(&f.constant(&0u8.into())).to(x).to(t);
        f.take(&f.constant(&1u8.into())).to(y).to(z);
        self.repeat(self.windows, || {
            self.scan(&entry);
            self.negate_if_negative(&entry[2], &temporary);
            self.swap_if_negative(&entry[0], &entry[1]);
            f.take(t).times(c).to(c);
            f.take(y).minus(x).times(a).to(a);
            f.take(y).plus(x).times(b).to(b).minus(a).to(e);
            f.take(b).plus(a).to(b);
            f.take(z).doubled().to(z).minus(c).to(a);
            f.take(z).plus(c).to(c);
            f.take(e).times(b).to(t);
            f.take(e).times(a).to(x);
            f.take(c).times(b).to(y);
            f.take(c).times(a).to(z);
        });
    }

    fn repeat(&self, count: usize, body: impl FnOnce()) {
        self.asm.mov(local::OUTER, count).repeat(local::OUTER, body);
    }

    /// Takes the next window off the scalar, and scans that window's row of the table for its point.
    /// Sets [`IS_NEGATIVE`].
    fn scan(&self, entry: &[Group<'_, 1>]) {
        let (asm, row, window, index) = (self.asm, local::SOURCE, ACCUMULATOR[0], RAX);
        self.order.load(self.scalar);
        // The digit is negative if the window's top bit is clear. Its index then counts downwards.
        asm.mov(RAX, window).and(RAX.dword(), ENTRIES).cmp(RAX.dword(), 1).sbb(RAX, RAX);
        asm.movq_in(IS_NEGATIVE, RAX).xor(index, window).and(index.dword(), ENTRIES - 1);
        self.order.shift_right(WINDOW_BITS);
        self.order.store(self.scalar);

        let registers: Vec<_> = entry.iter().flat_map(Group::registers).collect();
        let stride = registers.iter().map(|lanes| lanes.bytes()).sum::<usize>().into();
        let table = Table { entry: RSI, left: RCX, stride };
        asm.mov(table.entry, row).mov(table.left.dword(), ENTRIES);
        table.scan(asm, index, &registers);
        asm.mov(row, table.entry);
    }

    fn swap_if_negative(&self, a: &Group<'_, 1>, b: &Group<'_, 1>) {
        self.asm.movq_out(RAX, IS_NEGATIVE);
        a.swap_if(RAX, b);
    }

    fn negate_if_negative(&self, group: &Group<'_, 1>, temporary: &Group<'_, 1>) {
        let (f, [value], [negated]) = (self.f, &group.values(), &temporary.values());
        f.take(&f.constant(&0u8.into())).minus(value).to(negated);
        self.swap_if_negative(group, temporary);
    }
}
