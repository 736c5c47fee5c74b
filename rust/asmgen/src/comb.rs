//! Multiples of a curve's base point G, from tables of public points.
//!
//! Window i of a number m, with the value w, stands for the odd digit 2w - 31, and adds that times
//! 32^i G / 2. Over L bits the sum is (m - (2^L - 1) / 2) G, so m is the scalar plus a constant.
//! No digit is zero, so infinity is never added, and a table needs only the 16 positive digits.

use crate::asm::{at, emit, Asm};
use crate::field::{self, Field, Group, Prime, Value};
use crate::frame::{Local, Operand};
use crate::multiples::{self, ENTRIES};
use crate::seal::WINDOW;
use num_bigint::BigUint;
use tinkey_core::curve::Curve;
use tinkey_registers::layout::WINDOW_BITS;

/// `out = (X, Y, Z)`, with `(X / Z, Y / Z) = a G`, for `a` below the order.
pub(crate) fn comb(asm: &Asm, curve: Curve) {
    let f = &*field::of_coordinates(asm, curve);
    let order = Prime::new(asm, curve.parameters().order);
    let windows = (order.size().bits() as usize).div_ceil(WINDOW_BITS);
    let (point, digits) = (f.group(), f.group());
    let (coordinates, [scalar]) = (point.values(), &digits.values());

    let half = (order.size() + 1u8) / 2u8;
    let offset = ((BigUint::from(1u8) << (windows * WINDOW_BITS)) - 1u8) * half % order.size();
    asm.point("rsi", Operand::A);
    scalar.unseal(asm, &at("rsi"));
    (&order as &dyn Field).take(scalar).plus(&order.plain(&offset)).to(scalar);

    let table = multiples::table(curve, windows)
        .iter()
        .flat_map(|number| f.encode(number))
        .collect::<Vec<_>>();
    let (table, row) = (asm.constant(&table), Local::Source);
    emit!(asm, "lea rax, {table}", "mov {row}, rax");
    let comb = Comb { asm, f, order: &order, scalar, windows };
    match curve {
        Curve::Ed25519 => comb.edwards(&coordinates),
        _ => comb.weierstrass(&coordinates),
    }
    field::tiles(asm, Operand::Out, &coordinates).for_each(|(value, tile)| value.seal(asm, &tile));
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
            emit!(self.asm, "movq rax, mm6");
            entry[0].swap_if("rax", &entry[1]);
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
        let left = Local::Outer;
        emit!(self.asm, "mov {left}, {count}");
        self.asm.repeat(left, body);
    }

    /// Takes the next window off the scalar, and reads that window's whole row of the table to
    /// find its point. `mm6` becomes -1 if the digit is negative, else 0.
    fn scan(&self, entry: &[Group<'_, 1>]) {
        let (asm, row, window, sign_bit, index_mask) =
            (self.asm, Local::Source, WINDOW[0], 1 << (WINDOW_BITS - 1), ENTRIES - 1);
        self.order.load(self.scalar);
        emit!(
            asm,
            "mov rax, {window}",
            "and eax, {sign_bit}",
            "cmp eax, 1",
            "sbb rax, rax",
            "movq mm6, rax"
        );
        emit!(asm, "xor rax, {window}", "and eax, {index_mask}");
        self.order.shift_right(WINDOW_BITS);
        self.order.store(self.scalar);

        let registers: Vec<_> = entry.iter().flat_map(Group::registers).collect();
        emit!(asm, "mov rsi, {row}", "mov ecx, {ENTRIES}");
        crate::select::scan_into(
            asm,
            &registers,
            "rax",
            "rsi",
            "rcx",
            registers.iter().map(|part| part.1).sum::<usize>(),
        );
        emit!(asm, "mov {row}, rsi");
    }

    fn negate_if_negative(&self, value: &Group<'_, 1>, temporary: &Group<'_, 1>) {
        self.f
            .take(&self.f.constant(&0u8.into()))
            .minus(&value.values()[0])
            .to(&temporary.values()[0]);
        emit!(self.asm, "movq rax, mm6");
        value.swap_if("rax", temporary);
    }
}
