//! Montgomery's product of sealed numbers of any width. `product.rs` says what a pass is.
//!
//! ```text
//! t   = a b                      twice as wide
//! t   = t + m n                  with the m below R that makes the lower half of t zero
//! out = t / R - carry × n        where the carry is that out of t
//! ```

use super::product::{self, Operands};
use crate::asm::{at, Asm, Carrying, Place, RAX, RBX, RCX, RDI, RDX, RSI};
use crate::control::{local, value};
use crate::limb::{Limb, ACCUMULATOR};
use crate::piece::{self, keystream, Halves, Piece};
use crate::seal::TILE;
use crate::shapes::{self, Rectangle, Reduction, CARRY, INVERSE};
use crate::stream::{self, Addend, Stream};
use tinkey_registers::step::at::Multiply;

const AT: Multiply = Multiply::AT;

/// Points to the lowest tile of t that is not zero yet.
const T_I: Place = local::TARGET;

/// `out = a b / R mod modulus`.
///
/// - Bounds: `a` and `b` are any numbers below R, the modulus n is odd, and the lowest limb of
///   `inverse` is -1 / n mod 2^64. Then t / R is below R + n, so `out` is below R. If `a` or `b` is
///   below n, `out` is below 2n.
/// - Reads `a`, `b`, `modulus` and `inverse`. Writes `out`, and keeps t in `scratch`. To prepare
///   keystream ahead, it also reads the counter of the tile after each number that it streams.
pub(super) fn multiply(asm: &Asm) {
    let operands = Operands { tiles: AT.tiles, t: AT.scratch, a: AT.a, b: AT.b };
    piece::with_packed_keys(asm, || {
        asm.movzx(RAX.dword(), value(AT.a));
        asm.compare(
            (RAX.word(), value(AT.b)),
            || product::square(asm, operands),
            || product::multiply(asm, operands),
        );
        add_multiple_of_modulus(asm);
        subtract_modulus_if_carried(asm);
    });
}

/// `t = t + Σ_i m_i n W^i`, where pass i chooses the tile m_i so that tile i of t becomes zero.
///
/// The zeros are not stored. Each pass ends one tile higher than the last, and hands the carry out
/// of that tile to the next in [`CARRY`].
fn add_multiple_of_modulus(asm: &Asm) {
    let (stream, n_0) = (&Stream::new(asm, Addend::Present), &Halves::new(asm));
    open_modulus(asm, stream, n_0);
    shapes::clear_carry(asm);
    asm.count(local::OUTER, AT.tiles);
    asm.repeat(local::OUTER, || {
        // s = n, and t starts at its tile i.
        asm.point(RAX, AT.modulus);
        asm.mov(local::S, RAX).mov(RBX, T_I).mov(local::T, RBX).add(T_I, TILE);

        // t += m_i n_0, which also makes F = m_i.
        {
            let ([low, high], upper) = (&n_0.registers, &asm.vectors::<2>());
            upper[0].get_high(low);
            upper[1].get_high(high);
            asm.clear_accumulator();
            stream.consume_tile(Reduction::new(asm, Limb::of([low, &upper[0], high, &upper[1]])));
        }

        // t += F times the other tiles of n.
        let other_tiles = local::INNER;
        asm.count(other_tiles, AT.tiles);
        asm.sub(other_tiles, 1);
        asm.repeat_if_any(other_tiles, || stream.tile(Rectangle::new()));

        add_accumulator_to_next_tile(asm, stream);
    });
}

/// Unseals what every pass needs: the lowest tile of the modulus, and [`INVERSE`]. Also starts the
/// stream at the lowest tile of t.
fn open_modulus(asm: &Asm, stream: &Stream<'_>, n_0: &Halves<'_>) {
    let t = asm.point(RBX, AT.scratch);
    let (n, sealed_inverse) = (asm.point(RSI, AT.modulus), asm.point(RDI, AT.inverse));
    let register = &asm.vector();
    let inverse = Piece::new(asm, register, 0..1);
    let mut wanted = n_0.of(n);
    wanted.extend([inverse.of(sealed_inverse), stream.start_consuming(t)]);
    keystream(asm, &wanted);
    n_0.open(n);
    inverse.open(sealed_inverse);
    asm.movq_in(INVERSE, inverse.limb(0).in_register(asm, RAX)).mov(T_I, RBX);
}

/// Ends a pass: `tile + W carry = tile + accumulator + carry`, for the tile of t that the stream has
/// come to. Also starts the stream for the next pass.
fn add_accumulator_to_next_tile(asm: &Asm, stream: &Stream<'_>) {
    let (addend, [_, tile], next_pass, carry) = (Halves::new(asm), stream::point(asm), RSI, RCX);
    asm.mov(next_pass, T_I).movq_out(carry, CARRY);
    let mut wanted = addend.of(tile);
    wanted.push(stream.start_consuming(at(next_pass)));
    piece::seal_accumulator(asm, tile, wanted, || {
        addend.open(tile);
        asm.with_carry(carry, || {
            addend.each_limb(|index, limb| asm.accumulate(Carrying::Add, index, limb));
        });
        asm.movq_in(CARRY, carry);
    });
}

/// `out = t / R - (n AND CARRY)`, a tile at a time.
fn subtract_modulus_if_carried(asm: &Asm) {
    let (mask, t_i, n_i) = (&asm.vector(), &Halves::new(asm), &Halves::new(asm));
    let ([t, n, out], borrow) = ([RDI, RSI, RBX], RDX);
    mask.fill(Limb::Mmx(CARRY).in_register(asm, RAX));
    asm.mov(t, T_I).clear(borrow);
    asm.point(n, AT.modulus);
    asm.point(out, AT.out);
    asm.for_each(AT.tiles, || {
        let mut wanted = t_i.of(at(t));
        wanted.extend(n_i.of(at(n)));
        piece::seal_accumulator(asm, at(out), wanted, || {
            t_i.open(at(t));
            n_i.open(at(n));
            for half in &n_i.registers {
                asm.vpand(half.ymm(), half.ymm(), mask.ymm());
            }
            t_i.each_limb(|index, limb| limb.move_to(asm, ACCUMULATOR[index]));
            asm.with_carry(borrow, || {
                n_i.each_limb(|index, limb| asm.accumulate(Carrying::Subtract, index, limb));
            });
        });
        asm.add(n, TILE).add(t, TILE).add(out, TILE);
    });
}
