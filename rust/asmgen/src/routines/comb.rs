//! Multiples of a curve's base point G, from tables of public points.

use crate::asm::{at as address_in, Asm, Mmx, MM, RAX, RBX, RCX, RSI};
use crate::control::{local, switch_on_curve};
use crate::field::{self, Field, Formula, Group, Value};
use crate::multiples::{self, ENTRIES};
use crate::parity::{self, ROW_CHECK};
use crate::recode::OddWindows;
use crate::scan::Table;
use tinkey_core::curve::Curve;
use tinkey_core::descriptor::Shape;
use tinkey_registers::step::{at, has_comb, is_wide};

const AT: at::Comb = at::Comb::AT;

/// All ones if the latest point must be subtracted, and otherwise zero.
const IS_NEGATIVE: Mmx = MM[6];

/// `out = (X, Y, Z)`, with `(X / Z, Y / Z) = scalar × G` on `curve`.
///
/// - Bounds: `scalar` is below the order. The results are in the field's own form. On a Weierstrass
///   curve, Z is zero for the few scalars that [`Comb::weierstrass`] cannot reach.
/// - Reads `scalar`. Writes `out`.
pub(super) fn comb(asm: &Asm) {
    let is_served = |curve| has_comb(curve) && !is_wide(curve);
    asm.without_round_keys(|| switch_on_curve(asm, AT.curve, is_served, |curve| on(asm, curve)));
}

fn on(asm: &Asm, curve: Curve) {
    let f = &*field::of_coordinates(asm, curve);
    let windows = &OddWindows::new(asm, curve, 1);
    let (point, digits) = (f.group(), f.group());
    let (coordinates, [scalar]) = (point.values(), &digits.values());

    scalar.unseal(asm, asm.point(RSI, AT.scalar), 0);
    windows.order.load(scalar);
    windows.begin();
    windows.order.store(scalar);

    asm.lea(RAX, multiples::table(asm, curve)).mov(local::SOURCE, RAX);
    let comb = Comb { asm, f, scalar, windows };
    match curve.shape() {
        // The comb only adds different points, and that formula is the same for every a.
        Shape::Weierstrass(_) => comb.weierstrass(&coordinates),
        Shape::Edwards25519 => comb.edwards(&coordinates),
        Shape::Koblitz163 | Shape::Montgomery25519 => unreachable!("{curve:?} has no comb"),
    }
    let out = asm.point(RSI, AT.out);
    coordinates.iter().enumerate().for_each(|(tile, value)| value.seal(asm, out, tile));
}

/// Adds the affine point (h, r) to the Jacobian one (x, y, z), and changes `h`, `r` and `a`.
pub(super) fn add_affine<V>(
    f: &(impl Formula<V> + ?Sized),
    [x, y, z]: [&V; 3],
    [h, r]: [&V; 2],
    a: &V,
) {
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
}

/// Takes Jacobian coordinates to those in which x and y are both divided by z.
pub(super) fn leave_jacobian<V>(f: &(impl Formula<V> + ?Sized), x: &V, z: &V) {
    f.take(x).times(z).to(x);
    f.take(z).squared().times(z).to(z);
}

struct Comb<'a> {
    asm: &'a Asm,
    f: &'a dyn Field,
    scalar: &'a Value<'a>,
    windows: &'a OddWindows<'a>,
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
        self.repeat(self.windows.count - 1, || {
            next_point();
            add_affine(f, [x, y, z], [h, r], a);
        });
        leave_jacobian(f, x, z);
    }

    /// Adds up in extended coordinates, with the complete formula of Hisil, Wong, Carter and Dawson.
    fn edwards(&self, [x, y, z]: &[Value<'_>; 3]) {
        let (f, entry) = (self.f, [self.f.group(), self.f.group(), self.f.group()]);
        let (extension, temporary) = (f.group(), f.group());
        let [[b], [a], [c]] = &entry.each_ref().map(Group::values);
        let ([t], [e]) = (&extension.values(), &temporary.values());
        f.take(&f.constant(&0u8.into())).to(x).to(t);
        f.take(&f.constant(&1u8.into())).to(y).to(z);
        self.repeat(self.windows.count, || {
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
        let (asm, row, index) = (self.asm, local::SOURCE, RAX);
        self.windows.order.load(self.scalar);
        self.windows.next(index, RBX);
        asm.movq_in(IS_NEGATIVE, RBX);
        self.windows.order.store(self.scalar);

        let registers: Vec<_> = entry.iter().flat_map(Group::registers).collect();
        let stride: usize = registers.iter().map(|lanes| lanes.bytes()).sum();
        let table = Table { entry: RSI, left: RCX, stride: stride.into() };
        asm.mov(table.entry, row).mov(table.left.dword(), ENTRIES);
        table.scan(asm, index, &registers);

        let bytes = ENTRIES * stride + ROW_CHECK;
        asm.mov(RSI, row).add(row, bytes);
        parity::check_rows(asm, address_in(RSI), bytes);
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
