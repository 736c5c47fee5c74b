//! The comb on a wide curve, a few windows at a time.

use super::comb::{add_affine, leave_jacobian};
use crate::asm::{at, Asm, Mmx, MM, RAX, RBX, RCX, RDI, RSI};
use crate::control::{local, switch_on_curve, value};
use crate::field::mersenne::{self, LIMBS};
use crate::field::{Formula, Interpreter};
use crate::multiples::{self, ENTRIES};
use crate::parity::{self, ROW_CHECK};
use crate::recode::read_window;
use crate::scan::{self, Table};
use tinkey_core::curve::Curve;
use tinkey_registers::step::{at::CombWide, is_wide, windows_of, COMB_SCRATCH, WINDOW_BITS};

const AT: CombWide = CombWide::AT;

/// The windows that are left of this step's, with the next one lowest.
const WINDOWS: Mmx = MM[7];

/// The bytes of a coordinate in the table, and of a row.
const COORDINATE: usize = 8 * LIMBS.len();
const ROW: usize = ENTRIES * 2 * COORDINATE + ROW_CHECK;

/// `out = sum` plus the points of `count` windows of `digits`, from number `window` on. If that is the
/// first, `sum` does not count.
///
/// - Bounds: `digits` is a scalar as [`OddWindows`](crate::recode::OddWindows) recodes it. A sum is in
///   Jacobian coordinates and in the field's own form. After the last window, `out` is as that of
///   [`comb`](super::comb::comb), and the same scalars cannot be reached.
/// - Reads `sum`, and 128 bits of `digits` from the limb with bit `start` on. Writes `out`, and keeps
///   its cells in `scratch`.
pub(super) fn comb(asm: &Asm) {
    scan::index_bits(asm, (AT.digits, 0), AT.start, RDI);
    asm.movq_in(WINDOWS, RDI).count(local::OUTER, AT.count);
    switch_on_curve(asm, AT.curve, is_wide, |curve| on(asm, curve));
}

fn on(asm: &Asm, curve: Curve) {
    let (table, row) = (multiples::table(asm, curve), local::SOURCE);
    let row_number = |number: usize| {
        asm.lea(RAX, table.plus(number * ROW));
        (RAX, row)
    };
    asm.movzx(RAX.dword(), value(AT.window)).imul_by(RAX, RAX, ROW);
    asm.lea(RSI, table).add(RAX, RSI).mov(row, RAX);

    Interpreter::with(asm, curve, (AT.scratch, COMB_SCRATCH), |f, [x, y, z, h, r, a]| {
        f.unseal(AT.sum, &[x, y, z]);
        asm.repeat(local::OUTER, || {
            scan_coordinate(asm, 0);
            f.run(|| f.to(h));
            scan_coordinate(asm, 1);
            mersenne::negate_if(asm, RBX);
            f.run(|| f.to(r));
            asm.movq_out(RAX, WINDOWS).shr(RAX, WINDOW_BITS).movq_in(WINDOWS, RAX);
            asm.mov(RSI, row).add(row, ROW);
            parity::check_rows(asm, at(RSI), ROW);

            let begin = || {
                mersenne::load_constant(asm, &1u8.into());
                f.run(|| f.to(z).take(h).to(x).take(r).to(y));
            };
            asm.compare(row_number(1), begin, || f.run(|| add_affine(f, [x, y, z], [h, r], a)));
        });
        let end = || f.run(|| leave_jacobian(f, x, z));
        asm.compare(row_number(windows_of(curve)), end, || ());
        f.seal(AT.out, &[x, y, z]);
    });
}

/// Scans the current row for a coordinate of the next window's point, and puts that into the
/// accumulator. `rbx` becomes all ones if the point must be subtracted, and otherwise zero.
fn scan_coordinate(asm: &Asm, coordinate: usize) {
    let (window, index, [low, high, top]) = (RDI, RAX, &asm.vectors());
    asm.movq_out(window, WINDOWS);
    read_window(asm, window, index, RBX);
    let table = Table { entry: RSI, left: RCX, stride: (2 * COORDINATE).into() };
    asm.mov(table.entry, local::SOURCE).add(table.entry, coordinate * COORDINATE);
    asm.mov(table.left.dword(), ENTRIES);
    table.scan(asm, index, &[low.ymm(), high.ymm(), top.xmm()]);

    for (register, limbs) in [low, high].into_iter().zip(LIMBS.chunks(4)) {
        (0..2).for_each(|half| register.get(half, limbs[half]));
        register.get_high(register);
        (0..2).for_each(|half| register.get(half, limbs[2 + half]));
    }
    top.get(0, LIMBS[8]);
}
