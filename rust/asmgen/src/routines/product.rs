//! Products of sealed numbers of any width.
//!
//! A product is made of *passes*. One pass computes `t += F s`, where the factor F is a single tile
//! in registers, and s and t are numbers that a [`Stream`] walks. W is 2^512, and a_i is tile i of a.

use crate::asm::{at, Asm, RAX, RBX, RDX};
use crate::control::local;
use crate::piece::{self, keystream, Halves};
use crate::seal::TILE;
use crate::shapes::{self, Rectangle, Triangle};
use crate::stream::{self, Addend, Stream};
use tinkey_registers::step::{at::Product, Operand};

/// The operands of `t = a b`.
#[derive(Clone, Copy)]
pub(super) struct Operands {
    pub(super) tiles: Operand,
    pub(super) t: Operand,
    pub(super) a: Operand,
    pub(super) b: Operand,
}

/// `out = a b`.
///
/// - Bounds: none. The result has twice as many tiles, and so cannot overflow.
/// - Reads `a` and `b`. Writes `out`, and reads back what it wrote there. To prepare keystream ahead,
///   it also reads the counter of the tile after each number that it streams.
pub(super) fn product(asm: &Asm) {
    let Product { tiles, out, a, b } = Product::AT;
    piece::with_packed_keys(asm, || multiply(asm, Operands { tiles, t: out, a, b }));
}

/// `t = Σ_i a_i b W^i`.
pub(super) fn multiply(asm: &Asm, operands: Operands) {
    for_each_tile_of_a(asm, operands, 1, |stream| {
        // F = a_i, and s = b.
        {
            let (factor, a_i) = (Halves::new(asm), RDX);
            asm.point(RAX, operands.b);
            asm.mov(a_i, local::S).mov(local::S, RAX);
            let mut wanted = factor.of(at(a_i));
            wanted.extend(stream.start());
            keystream(asm, &wanted);
            factor.open(at(a_i));
            factor.each_limb(|index, limb| shapes::set_factor(asm, index, limb));
        }
        // t += F s.
        asm.clear_accumulator();
        asm.for_each(operands.tiles, || stream.tile(Rectangle::new()));
    });
}

/// `t = a²`, with each product of two different limbs computed once.
///
/// With d_i for tile i of 2a, `a² = Σ_i ( triangle(a_i) W^2i + d_i Σ_{j>i} a_j W^(i+j) )`.
pub(super) fn square(asm: &Asm, operands: Operands) {
    shapes::clear_carry(asm);
    for_each_tile_of_a(asm, operands, 2, |stream| {
        // t += triangle(a_i), which also makes F = d_i.
        keystream(asm, &stream.start());
        stream.tile(Triangle::new());
        // t += F times the tiles of a above a_i.
        let (passes_left, tiles_above) = (local::OUTER, local::INNER);
        asm.mov(RAX, passes_left).sub(RAX, 1).mov(tiles_above, RAX);
        asm.repeat_if_any(tiles_above, || stream.tile(Rectangle::new()));
    });
}

/// Runs `pass` for each i, with s starting at a_i, and t starting at its tile number `stride × i`.
///
/// A pass leaves its highest tile in the accumulator, which is then sealed above the others. So each
/// pass finds all the tiles of t that it walks written already, except the first, which finds none.
fn for_each_tile_of_a(asm: &Asm, operands: Operands, stride: usize, pass: impl Fn(Stream<'_>)) {
    let (a_i, t_i, passes_left) = (local::SOURCE, local::TARGET, local::OUTER);
    let pass_from_registers = |addend| {
        asm.mov(a_i, RAX).mov(local::S, RAX).mov(t_i, RBX).mov(local::T, RBX);
        pass(Stream::new(asm, addend));
        let [_, top] = stream::point(asm);
        piece::seal_accumulator(asm, top, Vec::new(), || ());
    };
    asm.count(passes_left, operands.tiles);
    asm.point(RAX, operands.a);
    asm.point(RBX, operands.t);
    pass_from_registers(Addend::Empty);
    asm.sub(passes_left, 1);
    asm.repeat_if_any(passes_left, || {
        asm.mov(RAX, a_i).add(RAX, TILE).mov(RBX, t_i).add(RBX, stride * TILE);
        pass_from_registers(Addend::Present);
    });
}
