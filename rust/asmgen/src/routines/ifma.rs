//! Montgomery's product and exponentiation with AVX-512 IFMA. `ifma/` has their parts.
//!
//! The digits of a number have a few bits more than its tiles. With δ for those spare bits, the radix
//! of a product on digits is S = R 2^δ.

use crate::asm::{Asm, Gpr, R8, R9, RAX, RCX, RDI, RSI};
use crate::control::{local, value};
use crate::ifma::{self, Digits, Modulus};
use crate::scan;
use crate::seal::TILE;
use tinkey_registers::step::at::{MultiplyIfma, TablesIfma, WindowsIfma};
use tinkey_registers::step::{Batch, Operand, WINDOW_BITS};

const ENTRIES: usize = 1 << WINDOW_BITS;

/// For each number of a batch, its exponent's next windows, from the top bit down.
const EXPONENTS: [Gpr; 2] = [R8, R9];

/// `out = a b / R mod modulus`, as `(a 2^δ) b / S`. That is the very same number that
/// `montgomery::multiply` gives.
///
/// - Bounds: `a` and `b` are any numbers below R, and the modulus n is odd. Then the product is below
///   R + n, so `out` is below R. If `a` or `b` is below n, `out` is below 2n.
/// - Reads `a`, `b` and `modulus`. Writes `out`.
pub(super) fn multiply(asm: &Asm) {
    let MultiplyIfma { batch, out, a, b, modulus } = MultiplyIfma::AT;
    let singles = Batch::ALL.into_iter().filter(|batch| batch.numbers() == 1);
    ifma::with_all_vectors(asm, || {
        asm.switch(value(batch), singles, identify, |batch| {
            let n = Modulus::new(asm, unseal(asm, batch, modulus, 0));
            let product =
                n.multiply(&unseal(asm, batch, a, batch.spare_bits()), &unseal(asm, batch, b, 0));
            seal(asm, &n, product, out);
        });
    });
}

/// For each number of the batch: `out[0] = first`, and `out[i + 1] = out[i] base / R mod modulus`, as
/// [`multiply`] gives it.
///
/// - Bounds: the moduli are odd.
/// - Reads `first`, `bases` and `moduli`. Writes `out`, one whole table after the other.
pub(super) fn tables(asm: &Asm) {
    let TablesIfma { batch, out, first, bases, moduli } = TablesIfma::AT;
    ifma::with_all_vectors(asm, || {
        asm.switch(value(batch), Batch::ALL, identify, |batch| {
            let n = Modulus::new(asm, unseal(asm, batch, moduli, 0));
            let (base, x) =
                (unseal(asm, batch, bases, batch.spare_bits()), unseal(asm, batch, first, 0));
            let (entry, entries_left) = (asm.point(RDI, out), local::OUTER);
            asm.mov(entries_left, ENTRIES).repeat(entries_left, || {
                let limbs = x.to_limbs();
                for (number, limbs) in limbs.chunks(batch.tiles()).enumerate() {
                    ifma::seal(asm, entry.plus(number * ENTRIES * batch.tiles() * TILE), limbs);
                }
                drop(limbs);
                asm.add(RDI, batch.tiles() * TILE).unless(entries_left, 1, || {
                    x.copy_from(&n.multiply(&base, &x));
                    n.subtract_if_too_wide(&x);
                });
            });
        });
    });
}

/// For each number of the batch: `x = power`; then for each of `count` windows w of its exponent, from
/// the top, `x = x^32 table[w]`; then `out = x`. Every product is Montgomery's with the radix S.
///
/// - Bounds: the moduli are odd, and all inputs are below R. A product of numbers below 2R is below
///   n + 4R / 2^δ, and so below 2R again. So nothing is subtracted until the end, and `out` is below R.
/// - Reads `power`, `moduli`, all of `tables`, and 128 bits of each of the `exponents` from the limb
///   with bit `start` on, which may reach into the tile after it. Writes `out`.
pub(super) fn windows(asm: &Asm) {
    let WindowsIfma { batch, count, start, out, power, exponents, moduli, tables } =
        WindowsIfma::AT;
    asm.switch(value(batch), Batch::ALL, identify, |batch| {
        assert!(batch.spare_bits() >= 2, "products must stay below 2R");
        let (windows, windows_left) = (&EXPONENTS[..batch.numbers()], local::OUTER);
        for (number, &bits) in windows.iter().enumerate() {
            scan::index_bits(asm, (exponents, number * batch.tiles()), start, bits);
        }
        asm.movzx(RCX.dword(), value(count)).mov(windows_left, RCX);
        // Shift the first window to the top. The count of a shift is taken modulo 64.
        asm.imul_by(RCX.dword(), RCX.dword(), -(WINDOW_BITS as i32));
        windows.iter().for_each(|&bits| _ = asm.shlx(bits, bits, RCX));

        ifma::with_all_vectors(asm, || {
            let n = Modulus::new(asm, unseal(asm, batch, moduli, 0));
            let x = unseal(asm, batch, power, 0);
            asm.repeat(windows_left, || {
                let squarings_left = local::INNER;
                asm.mov(squarings_left, WINDOW_BITS);
                asm.repeat(squarings_left, || x.copy_from(&n.square(&x)));
                x.copy_from(&n.multiply(&x, &next_entries(asm, batch, tables)));
            });
            seal(asm, &n, x, out);
        });
    });
}

fn identify(batch: Batch) -> (usize, String) {
    (batch as usize, format!("{batch:?}"))
}

/// Takes the next window off each exponent, and unseals the entry that it names of that number's table.
fn next_entries(asm: &Asm, batch: Batch, tables: Operand) -> Digits<'_> {
    let (entry, window, mut limbs) = (RSI, RAX, Vec::new());
    asm.point(entry, tables);
    for &bits in &EXPONENTS[..batch.numbers()] {
        asm.rol(bits, WINDOW_BITS).mov(window, bits).and(window.dword(), ENTRIES - 1);
        limbs.extend(ifma::scan(asm, window, (entry, ENTRIES), batch.tiles()));
    }
    Digits::from_limbs(asm, batch, &limbs, 0)
}

/// The numbers of an operand, times `2^shift`.
fn unseal(asm: &Asm, batch: Batch, operand: Operand, shift: usize) -> Digits<'_> {
    let limbs = ifma::unseal(asm, asm.point(RSI, operand), batch.all_tiles());
    Digits::from_limbs(asm, batch, &limbs, shift)
}

/// Seals numbers that are below R + n, as numbers below R.
fn seal(asm: &Asm, n: &Modulus<'_>, x: Digits<'_>, out: Operand) {
    n.subtract_if_too_wide(&x);
    let limbs = x.to_limbs();
    drop(x);
    ifma::seal(asm, asm.point(RSI, out), &limbs);
}
