//! Exponentiation with a 1024-bit modulus, the one size whose operands all fit the registers.
//!
//! This is the scheme of "RegRSA: Using Registers as Buffers to Resist Memory Disclosure Attacks".
//! Between two table entries nothing is sealed or unsealed, so the round keys give up their places.
//!
//! Every number has two tiles, so with W = 2^512 the power is `x_0 + x_1 W`. The formulas are those
//! of `product.rs` and `montgomery.rs`, written out for that width.
//!
//! | registers | hold |
//! |---|---|
//! | the factor F and the accumulator A | between products, x_0 and x_1 |
//! | four YMM registers | the modulus |
//! | ten YMM registers | the table entry and the double-width product |

use crate::asm::{Asm, Carrying, Mmx, Vector, MM, RAX, RBX, RCX, RDI, RDX};
use crate::control::{local, value};
use crate::held::Held;
use crate::held::Multipliers::{Factor, Tile};
use crate::limb::{Limb, ACCUMULATOR};
use crate::scan::{self, Table};
use crate::seal::TILE;
use crate::shapes::{self, Rectangle, Reduction, Run, Shape, Triangle, CARRY, FACTOR, INVERSE};
use tinkey_registers::step::{at::Windows, WINDOW_BITS};

const AT: Windows = Windows::AT;
const ENTRIES: usize = 1 << WINDOW_BITS;

/// The exponent's next windows, from the top bit down.
const EXPONENT: Mmx = MM[5];

/// `x = power`; then for each of `count` windows w of the exponent, from the top,
/// `x = x^32 table[w]`; then `out = x`. Every product is Montgomery's, modulo `modulus`.
///
/// - Bounds: the modulus is odd. All numbers are below R = 2^1024, and so is every product.
/// - Reads `power`, `modulus`, all of `table`, and 128 bits of `exponent` from the limb with bit
///   `start` on, which may reach into the tile after it. Writes `out`.
pub(super) fn windows(asm: &Asm) {
    let windows_left = local::OUTER;
    scan::index_bits(asm, (AT.exponent, 0), AT.start, RDI);
    asm.movzx(RCX.dword(), value(AT.count)).mov(windows_left, RCX);
    // Shift the first window to the top. The count of a shift is taken modulo 64.
    asm.imul_by(RCX.dword(), RCX.dword(), -(WINDOW_BITS as i32));
    asm.shlx(RDI, RDI, RCX).movq_in(EXPONENT, RDI);
    unseal_power(asm);

    asm.without_round_keys(|| {
        let n = &unseal_modulus(asm);
        asm.repeat(windows_left, || {
            let squarings = local::INNER;
            asm.mov(squarings, WINDOW_BITS);
            asm.repeat(squarings, || reduce(asm, square(asm), n));
            reduce(asm, multiply(asm, next_entry(asm)), n);
        });
        seal_power(asm);
    });
}

/// The four tiles of `x²`. With d_0 for the low tile of 2x, that is
/// `triangle(x_0) + d_0 x_1 W + triangle(x_1) W²`.
fn square(asm: &Asm) -> [Held<'_>; 4] {
    let x_1 = Held::accumulator(asm);
    shapes::clear_carry(asm);
    // This also makes F = d_0.
    let t_0 = Held::retired(asm, Triangle::new(), Factor);
    let t_1 = Held::retired(asm, Rectangle::new(), Tile(&x_1));
    let t_2 = Held::accumulator(asm).plus(Triangle::new(), Tile(&x_1));
    [t_0, t_1, t_2, Held::accumulator(asm)]
}

/// The four tiles of `x y = x_0 y + x_1 y W`.
fn multiply<'a>(asm: &'a Asm, [y_0, y_1]: [Held<'a>; 2]) -> [Held<'a>; 4] {
    // t = x_0 y.
    let x_1 = Held::accumulator(asm);
    asm.clear_accumulator();
    let t_0 = Held::retired(asm, Rectangle::new(), Tile(&y_0));
    let t_1 = Held::retired(asm, Rectangle::new(), Tile(&y_1));
    x_1.each_limb(|index, limb| shapes::set_factor(asm, index, limb));
    drop(x_1);
    let t_2 = Held::accumulator(asm);

    // t += x_1 y W.
    asm.clear_accumulator();
    let t_1 = t_1.plus(Rectangle::new(), Tile(&y_0));
    let t_2 = t_2.plus(Rectangle::new(), Tile(&y_1));
    drop((y_0, y_1));
    [t_0, t_1, t_2, Held::accumulator(asm)]
}

/// `x = (t + m n) / R - carry × n`, with the m that makes the division exact.
fn reduce<'a>(asm: &'a Asm, [t_0, t_1, t_2, t_3]: [Held<'a>; 4], n: &[Held<'_>; 2]) {
    shapes::clear_carry(asm);
    let t_1 = clear_lowest_tile(asm, [t_0, t_1, t_2], n);
    let t_2 = clear_lowest_tile(asm, [t_1, Held::accumulator(asm), t_3], n);

    // Now t / R = t_2 + A W + carry × R.
    let subtrahend = {
        let mask = &asm.vector();
        mask.fill(RCX);
        n.each_ref().map(|tile| tile.and(mask))
    };
    asm.clc();
    subtrahend[0].with_limbs(|subtrahend| {
        t_2.each_limb(|index, limb| {
            let difference = limb.in_register(asm, RBX);
            asm.sbb(difference, subtrahend[index].fetch(asm, RAX));
            shapes::set_factor(asm, index, Limb::general(difference));
        });
    });
    subtrahend[1].each_limb(|index, limb| asm.accumulate(Carrying::Subtract, index, limb));
}

/// One pass of the reduction, which chooses the tile m so that
///
/// ```text
/// result W + (A + carry W) W²  =  low + middle W + (top + carry) W² + m n
/// ```
///
/// Minus the carry is in [`CARRY`] before, and in both that and `rcx` afterwards.
fn clear_lowest_tile<'a>(
    asm: &'a Asm,
    [low, middle, top]: [Held<'a>; 3],
    [n_0, n_1]: &[Held<'_>; 2],
) -> Held<'a> {
    low.each_limb(|index, limb| limb.move_to(asm, ACCUMULATOR[index]));
    drop(low);
    // This also makes F = m.
    n_0.with_limbs(|n_0| {
        let (mut reduction, run) = (Reduction::new(asm, n_0), &mut Run::new(asm));
        (0..8).for_each(|j| reduction.row(run, j, None, |_| ()));
    });
    let middle = middle.plus(Rectangle::new(), Tile(n_1));
    asm.movq_out(RCX, CARRY);
    top.with_limbs(|top| asm.accumulate_tile(Carrying::Add, RCX, top));
    asm.movq_in(CARRY, RCX);
    middle
}

/// Takes the next window off the exponent, and unseals the table entry that it names.
fn next_entry(asm: &Asm) -> [Held<'_>; 2] {
    let (window, table) = (RAX, Table { entry: RBX, left: RDX, stride: (2 * TILE).into() });
    asm.movq_out(window, EXPONENT).rol(window, WINDOW_BITS).movq_in(EXPONENT, window);
    asm.and(window.dword(), ENTRIES - 1);
    [0, TILE].map(|tile| {
        asm.lea(table.entry, asm.point(table.entry, AT.table).plus(tile));
        asm.mov(table.left.dword(), ENTRIES);
        let picked = table.scan_tile(asm, window);
        let blocks = asm.keystream_slowly((&picked.counter).into());
        for (index, block) in blocks.iter().enumerate() {
            picked.open(asm, index, block, &picked.counter);
        }
        Held::pack(asm, blocks)
    })
}

fn unseal_power(asm: &Asm) {
    let power = asm.point(RBX, AT.power);
    for (index, limb) in Limb::of(asm.unseal(power).each_ref()).into_iter().enumerate() {
        shapes::set_factor(asm, index, limb);
    }
    asm.unseal_accumulator(power.plus(TILE));
}

/// Also sets [`INVERSE`].
fn unseal_modulus(asm: &Asm) -> [Held<'_>; 2] {
    let modulus = asm.point(RBX, AT.modulus);
    let n = [0, TILE].map(|tile| Held::pack(asm, asm.unseal_slowly(modulus.plus(tile))));
    asm.negated_inverse(RBX, n[0].lowest().in_register(asm, RDX));
    asm.movq_in(INVERSE, RBX);
    n
}

fn seal_power(asm: &Asm) {
    let out = asm.point(RBX, AT.out);
    for (tile, limbs) in [(0, FACTOR), (TILE, ACCUMULATOR.map(Limb::general))] {
        let blocks: [Vector<'_>; 4] = asm.vectors();
        for (index, limb) in limbs.into_iter().enumerate() {
            blocks[index / 2].set(index % 2, limb.in_register(asm, RAX));
        }
        asm.seal_slowly(out.plus(tile), blocks);
    }
}
