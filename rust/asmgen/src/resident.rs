//! Exponentiation with a 1024-bit modulus, the one size whose operands all fit the registers.
//!
//! This is the scheme of "RegRSA: Using Registers as Buffers to Resist Memory Disclosure Attacks":
//! between two table entries nothing is sealed or unsealed, so the round keys give up their places.
//!
//! | registers | hold |
//! |---|---|
//! | the factor, the window | between products, the low and the high tile of the power |
//! | four YMM registers | the modulus |
//! | ten YMM registers | the table entry and the double-width product |

use crate::asm::{at, emit, Asm, Vector};
use crate::frame::{field, Local, Operand};
use crate::row::{self, Limb, Rows, CARRY, FACTOR, INVERSE};
use crate::seal::{TILE, WINDOW};
use crate::{linear, select};
use tinkey_registers::layout::WINDOW_BITS;
use tinkey_registers::Workspace;

/// The exponent's next windows, from the top bit down.
const EXPONENT: &str = "mm5";

/// For each window, from the top: `a = a^32 table[window]`, in Montgomery form modulo `c`.
pub(crate) fn windows(asm: &Asm) {
    let (count, left) = (field!(step.extra).plus(2), Local::Outer);
    select::index_bits(asm, Operand::B, "rdi");
    emit!(asm, "movzx ecx, word ptr {count}", "mov {left}, rcx");
    emit!(asm, "imul ecx, ecx, -{WINDOW_BITS}", "shlx rdi, rdi, rcx", "movq {EXPONENT}, rdi");
    asm.point("rbx", Operand::A);
    for (index, limb) in Limb::of(asm.unseal(&at("rbx")).each_ref()).into_iter().enumerate() {
        row::set_factor_limb(asm, index, limb);
    }
    asm.unseal_window(&at("rbx").plus(TILE));

    asm.without_round_keys(|| {
        asm.point("rbx", Operand::C);
        let modulus =
            [0, TILE].map(|tile| Held::pack(asm, asm.unseal_slowly(&at("rbx").plus(tile))));
        modulus[0].lanes[0].get(0, "rdx");
        linear::negated_inverse(asm, "rbx");
        emit!(asm, "movq {INVERSE}, rbx");

        asm.repeat(left, || {
            let squarings = Local::Inner;
            emit!(asm, "mov {squarings}, {WINDOW_BITS}");
            asm.repeat(squarings, || reduce(asm, square(asm), &modulus));
            reduce(asm, multiply(asm, next_entry(asm)), &modulus);
        });

        asm.point("rbx", Operand::Out);
        for (tile, limbs) in [FACTOR, WINDOW.map(Limb::General)].into_iter().enumerate() {
            asm.seal_slowly(&at("rbx").plus(tile * TILE), gather(asm, limbs));
        }
    });
}

/// Unseals the table entry that the next window names.
fn next_entry(asm: &Asm) -> [Held<'_>; 2] {
    emit!(asm, "movq rax, {EXPONENT}", "rol rax, {WINDOW_BITS}", "movq {EXPONENT}, rax");
    let entries = 1 << WINDOW_BITS;
    emit!(asm, "and eax, {entries} - 1");
    [0, TILE].map(|tile| {
        let first = at("rbp").plus(Workspace::TABLE + tile);
        emit!(asm, "mov edx, {entries}", "lea rbx, {first}");
        let (counter, halves) = select::scan(asm, "rax", "rbx", "rdx", 2 * TILE);
        let blocks = asm.keystream_slowly(&counter);
        for (index, block) in blocks.iter().enumerate() {
            select::add_block(asm, block, &halves, index, &counter);
        }
        Held::pack(asm, blocks)
    })
}

/// The four tiles of the power's square, as in `montgomery::wide_square`.
fn square(asm: &Asm) -> [Held<'_>; 4] {
    let high = Held::from_window(asm);
    let [t0, t1] = [(); 2].map(|()| Held::new(asm));
    row::clear_carry(asm);
    t0.pass(None, false, row::triangle(asm));
    t1.pass(Some(&high), false, row::rectangle(asm));
    let t2 = Held::from_window(asm);
    t2.pass(Some(&high), true, row::triangle(asm));
    [t0, t1, t2, Held::from_window(asm)]
}

/// The four tiles of the power times `entry`.
fn multiply<'a>(asm: &'a Asm, entry: [Held<'a>; 2]) -> [Held<'a>; 4] {
    let high = Held::from_window(asm);
    let [t0, t1] = [(); 2].map(|()| Held::new(asm));
    row::clear_window(asm);
    t0.pass(Some(&entry[0]), false, row::rectangle(asm));
    t1.pass(Some(&entry[1]), false, row::rectangle(asm));
    high.each_limb(|index, limb| row::set_factor_limb(asm, index, limb));
    drop(high);
    let t2 = Held::from_window(asm);
    row::clear_window(asm);
    t1.pass(Some(&entry[0]), true, row::rectangle(asm));
    t2.pass(Some(&entry[1]), true, row::rectangle(asm));
    drop(entry);
    [t0, t1, t2, Held::from_window(asm)]
}

/// The power = `t / R mod modulus`, below R, as in `montgomery::reduce`.
fn reduce(asm: &Asm, [t0, t1, t2, t3]: [Held<'_>; 4], modulus: &[Held<'_>; 2]) {
    row::clear_carry(asm);
    let pass = |lowest: Held<'_>, middle: &Held<'_>, top: &Held<'_>| {
        lowest.each_limb(|index, limb| limb.move_to(asm, WINDOW[index]));
        drop(lowest);
        modulus[0].with_limbs(|limbs| {
            let mut rows = row::reduction(asm, limbs);
            row::run(asm, || (0..8).for_each(|j| rows(j, None, &|_| ())));
        });
        middle.pass(Some(&modulus[1]), true, row::rectangle(asm));
        emit!(asm, "movq rcx, {CARRY}");
        top.with_limbs(|limbs| linear::carry_chain(asm, "adc", "rcx", limbs));
        emit!(asm, "movq {CARRY}, rcx");
    };
    pass(t0, &t1, &t2);
    drop(t2);
    let t2 = Held::from_window(asm);
    pass(t1, &t2, &t3);
    drop(t3);

    let [mask] = asm.vectors();
    let masks = mask.ymm();
    emit!(asm, "vmovq {mask}, rcx", "vpbroadcastq {masks}, {mask}");
    let [low, high] = modulus.each_ref().map(|tile| tile.and(&masks));
    drop(mask);
    emit!(asm, "clc");
    low.with_limbs(|subtrahend| {
        t2.each_limb(|index, limb| {
            let (limb, subtrahend) = (limb.fetch(asm, "rbx"), subtrahend[index].fetch(asm, "rax"));
            emit!(asm, "sbb {limb}, {subtrahend}");
            row::set_factor_limb(asm, index, Limb::General(limb));
        });
    });
    high.each_limb(|index, subtrahend| row::apply(asm, "sbb", index, subtrahend));
}

/// Four blocks with these limbs. Uses `rax`.
fn gather<'a>(asm: &'a Asm, limbs: [Limb<'_>; 8]) -> [Vector<'a>; 4] {
    let blocks = asm.vectors();
    limbs
        .iter()
        .enumerate()
        .for_each(|(index, limb)| blocks[index / 2].set(index % 2, limb.fetch(asm, "rax")));
    blocks
}

/// A tile in two YMM registers: blocks 0 and 2 in one, 1 and 3 in the other.
///
/// Limbs can enter and leave only through a low lane, so each register is a queue of two blocks.
/// As the registers take turns, no block has to wait for the one just written.
struct Held<'a> {
    asm: &'a Asm,
    lanes: [Vector<'a>; 2],
}

impl<'a> Held<'a> {
    fn new(asm: &'a Asm) -> Self {
        Self { asm, lanes: asm.vectors() }
    }

    fn pack(asm: &'a Asm, [b0, b1, b2, b3]: [Vector<'a>; 4]) -> Self {
        b0.set_high(&b2);
        b1.set_high(&b3);
        Self { asm, lanes: [b0, b1] }
    }

    fn from_window(asm: &'a Asm) -> Self {
        let (tile, [upper]) = (Self::new(asm), asm.vectors());
        for (index, lanes) in tile.lanes.iter().enumerate() {
            for (block, index) in [(lanes, index), (&upper, index + 2)] {
                (0..2).for_each(|half| block.set(half, WINDOW[2 * index + half]));
            }
            lanes.set_high(&upper);
        }
        tile
    }

    fn and(&self, masks: &str) -> Self {
        let result = Self::new(self.asm);
        for (to, from) in result.lanes.iter().zip(&self.lanes) {
            let (to, from) = (to.ymm(), from.ymm());
            emit!(self.asm, "vpand {to}, {from}, {masks}");
        }
        result
    }

    /// Drops block `index` from the front of its queue, and appends the low lane of `block`.
    fn shift_in(&self, index: usize, block: &Vector<'_>) {
        let (queue, block) = (self.lanes[index % 2].ymm(), block.ymm());
        emit!(self.asm, "vperm2i128 {queue}, {queue}, {block}, 0x21");
    }

    /// Offers the limbs in order. Needs no other register.
    fn each_limb(&self, each: impl Fn(usize, Limb<'_>)) {
        for index in 0..4 {
            let front = &self.lanes[index % 2];
            (0..2).for_each(|half| each(2 * index + half, Limb::Vector(front, half)));
            self.shift_in(index, front);
        }
    }

    /// Offers all limbs at once. Needs two more registers.
    fn with_limbs(&self, body: impl FnOnce([Limb<'_>; 8])) {
        let upper = self.asm.vectors::<2>();
        upper.iter().zip(&self.lanes).for_each(|(upper, lanes)| upper.get_high(lanes));
        body(Limb::of([&self.lanes[0], &self.lanes[1], &upper[0], &upper[1]]));
    }

    /// Runs `rows` over the limbs of `multipliers`, or else of the factor. What they retire
    /// replaces this tile, which they also add in if `accumulate`.
    fn pass(&self, multipliers: Option<&Held<'_>>, accumulate: bool, mut rows: impl Rows) {
        let [sum] = &self.asm.vectors();
        row::run(self.asm, || {
            for index in 0..4 {
                for (half, j) in [(0, 2 * index), (1, 2 * index + 1)] {
                    let multiplier = multipliers
                        .map_or(FACTOR[j], |tile| Limb::Vector(&tile.lanes[index % 2], half));
                    multiplier.move_to(self.asm, "rdx");
                    let addend = accumulate.then_some(Limb::Vector(&self.lanes[index % 2], half));
                    rows(j, addend, &|limb| sum.set(half, limb));
                }
                if let Some(tile) = multipliers {
                    tile.shift_in(index, &tile.lanes[index % 2]);
                }
                self.shift_in(index, sum);
            }
        });
    }
}
