//! Products and Montgomery reduction of sealed numbers of any width.
//!
//! All three are made of *passes*: `t += f s`, where the factor `f` is one tile in the MMX
//! registers, and `s` and `t` stream through the registers two limbs at a time. Their keystream is
//! computed beside the multiplier, one block ahead. W is 2^512.

use crate::asm::{at, emit, Asm, Vector};
use crate::frame::{Local, Operand};
use crate::linear;
use crate::row::{row, Limb};
use crate::seal::{TILE, WINDOW};
use tinkey_registers::Workspace;

/// `out = a b`.
pub(crate) fn product(asm: &Asm) {
    asm.point("rdi", Operand::Out);
    wide_product(asm);
}

/// `out = a b / R mod c`.
pub(crate) fn multiply(asm: &Asm, reduction: &str) {
    point_at_scratch(asm);
    wide_product(asm);
    emit!(asm, "jmp {reduction}");
}

/// `out = a² / R mod c`.
pub(crate) fn square(asm: &Asm, reduction: &str) {
    point_at_scratch(asm);
    wide_square(asm);
    asm.place(reduction);
    reduce(asm);
}

fn point_at_scratch(asm: &Asm) {
    let scratch = at("rbp").plus(Workspace::SCRATCH);
    emit!(asm, "lea rdi, {scratch}");
}

/// Runs `pass` once for each tile of `a`, with `rsi` at that tile. `rdi` starts where it is now,
/// and `stride` tiles further for each pass. Only the first pass finds nothing there to add to.
fn passes(asm: &Asm, stride: usize, pass: impl Fn(bool)) {
    let (source, target, left, stride) =
        (Local::Source, Local::Target, Local::Outer, stride * TILE);
    asm.point("rsi", Operand::A);
    emit!(asm, "mov {source}, rsi", "mov {target}, rdi");
    asm.count_tiles(left);
    pass(false);
    emit!(asm, "sub {left}, 1");
    asm.repeat_if_any(left, || {
        emit!(
            asm,
            "add {source}, {TILE}",
            "add {target}, {stride}",
            "mov rsi, {source}",
            "mov rdi, {target}"
        );
        pass(true);
    });
}

/// `[rdi] = Σ a_i b W^i`.
fn wide_product(asm: &Asm) {
    passes(asm, 1, |accumulate| {
        for (index, limb) in Limb::of(&asm.unseal(&at("rsi"))).into_iter().enumerate() {
            let limb = limb.fetch(asm, "rax");
            emit!(asm, "movq mm{index}, {limb}");
        }
        asm.point("rsi", Operand::B);
        WINDOW.iter().for_each(|limb| emit!(asm, "xor {limb}d, {limb}d"));
        let stream = Stream::start(asm, accumulate);
        asm.for_each_tile(|| stream.full_tile());
        drop(stream);
        asm.seal_window(&at("rdi"));
    });
}

/// `[rdi] = a²`, with each product of two different limbs computed once.
///
/// With d the limbs of 2a, and c_j the top bit of limb j - 1, limb a_j is multiplied by the d
/// below it and by a_j + c_j. So a pass fills the MMX registers with a tile of d while it walks the
/// triangle on the diagonal, and then takes them times the tiles above. `rcx` is -c_j.
fn wide_square(asm: &Asm) {
    emit!(asm, "xor ecx, ecx");
    passes(asm, 2, |accumulate| {
        let stream = Stream::start(asm, accumulate);
        // Row j rotates j + 1 registers. Start in the order that ends as WINDOW.
        let mut window = WINDOW;
        (1..=8).rev().for_each(|width| window[..width].rotate_right(1));
        stream.tile(|j, addend, retire| {
            let top = window[j];
            emit!(asm, "mov {top}, rdx", "and {top}, rcx");
            emit!(
                asm,
                "lea rax, [rdx + rdx]",
                "sub rax, rcx",
                "movq mm{j}, rax",
                "mov rcx, rdx",
                "sar rcx, 63"
            );
            let mut factor = Limb::mmx();
            factor[j] = Limb::General("rdx");
            row(asm, &mut window[..=j], &factor[..=j], addend, retire);
        });
        let (passes_left, tiles_above) = (Local::Outer, Local::Inner);
        emit!(asm, "mov rax, {passes_left}", "sub rax, 1", "mov {tiles_above}, rax");
        asm.repeat_if_any(tiles_above, || stream.full_tile());
        drop(stream);
        asm.seal_window(&at("rdi"));
    });
}

/// `out = t / R mod c`, for the double-width t in the scratch tiles. The result is below R.
///
/// Each pass adds the multiple of c that clears the lowest tile of t. `rcx` is minus the carry out
/// of the tile that the last pass ended on.
fn reduce(asm: &Asm) {
    let (target, tiles_above) = (Local::Target, Local::Inner);
    point_at_scratch(asm);
    emit!(asm, "xor ecx, ecx", "mov {target}, rdi");
    asm.count_tiles(Local::Outer);
    asm.repeat(Local::Outer, || {
        clear_lowest_tile(asm);
        asm.point("rsi", Operand::C);
        emit!(asm, "add rsi, {TILE}", "add rdi, {TILE}", "mov {target}, rdi");
        asm.count_tiles(tiles_above);
        emit!(asm, "sub {tiles_above}, 1");
        let stream = Stream::start(asm, true);
        asm.repeat_if_any(tiles_above, || stream.full_tile());
        drop(stream);
        linear::carry_chain(asm, "adc", "rcx", &asm.unseal(&at("rdi")));
        asm.seal_window(&at("rdi"));
        emit!(asm, "mov rdi, {target}");
    });

    // The upper half of t is below R + c. Take c off if it carried.
    asm.point("rsi", Operand::C);
    asm.point("rbx", Operand::Out);
    emit!(asm, "xor edx, edx");
    asm.for_each_tile(|| {
        asm.unseal_window(&at("rdi"));
        let modulus = asm.unseal(&at("rsi"));
        let [mask] = asm.vectors();
        emit!(asm, "vmovq {mask}, rcx", "vpunpcklqdq {mask}, {mask}, {mask}");
        modulus.iter().for_each(|block| emit!(asm, "vpand {block}, {block}, {mask}"));
        linear::carry_chain(asm, "sbb", "rdx", &modulus);
        drop((modulus, mask));
        asm.seal_window(&at("rbx"));
        emit!(asm, "add rsi, {TILE}", "add rdi, {TILE}", "add rbx, {TILE}");
    });
}

/// Finds the factor m for which `[rdi] + m c_0` is a multiple of W, limb by limb. Leaves m in the
/// MMX registers, and the sum over W in the window.
fn clear_lowest_tile(asm: &Asm) {
    let [inverse] = &asm.vectors();
    asm.point("rsi", Operand::Extra);
    asm.unseal_blocks(&[(inverse, &at("rsi"), 0)]);
    asm.unseal_window(&at("rdi"));
    asm.point("rsi", Operand::C);
    let modulus = asm.unseal(&at("rsi"));
    inverse.get(0, "rsi");
    let mut window = WINDOW;
    for j in 0..8 {
        let lowest = window[0];
        emit!(asm, "mov rdx, {lowest}", "imul rdx, rsi", "movq mm{j}, rdx");
        row(asm, &mut window, &Limb::of(&modulus), None, |_| ());
    }
}

/// The two numbers that a pass walks: s at `rsi`, and t at `rdi`.
struct Stream<'a> {
    asm: &'a Asm,
    /// Whether t holds anything yet.
    accumulate: bool,
    /// A block of s and one of t, twice: those in use and those being unsealed take turns.
    blocks: [[Vector<'a>; 2]; 2],
    sum: Vector<'a>,
}

impl<'a> Stream<'a> {
    fn start(asm: &'a Asm, accumulate: bool) -> Self {
        let [sum] = asm.vectors();
        let stream = Self { asm, accumulate, blocks: [asm.vectors(), asm.vectors()], sum };
        stream.unseal(0);
        stream
    }

    /// Unseals block `index` of both numbers, where 4 is the first of the next tile.
    fn unseal(&self, index: usize) {
        let [s, t] = &self.blocks[index % 2];
        let [s_tile, t_tile] = ["rsi", "rdi"].map(|pointer| at(pointer).plus(index / 4 * TILE));
        let both = [(s, &s_tile, index % 4), (t, &t_tile, index % 4)];
        self.asm.unseal_blocks(&both[..1 + usize::from(self.accumulate)]);
    }

    /// Walks one tile. For each limb j, with that of s in `rdx`, `each` gets t's limb and a way to
    /// hand in its replacement.
    fn tile(&self, mut each: impl FnMut(usize, Option<Limb<'_>>, &dyn Fn(&str))) {
        let (asm, out) = (self.asm, at("rdi"));
        asm.begin_tile(&self.sum);
        for index in 0..4 {
            self.unseal(index + 1);
            let [s, t] = &self.blocks[index % 2];
            for half in 0..2 {
                s.get(half, "rdx");
                let addend = self.accumulate.then_some(Limb::Vector(t, half));
                each(2 * index + half, addend, &|limb| self.sum.set(half, limb));
            }
            asm.seal_block(&out, index, &self.sum, s);
        }
        asm.end_tile(&out, &self.sum);
        emit!(asm, "add rsi, {TILE}", "add rdi, {TILE}");
    }

    /// `t_i + window + f s_i`: the low tile replaces t_i, and the high one is the new window.
    fn full_tile(&self) {
        let mut window = WINDOW;
        self.tile(|_, addend, retire| row(self.asm, &mut window, &Limb::mmx(), addend, retire));
    }
}
