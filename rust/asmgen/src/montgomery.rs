//! Products and Montgomery reduction of sealed numbers of any width.
//!
//! All three are made of *passes*: `t += f s`, where the factor `f` is one tile in [`row::FACTOR`],
//! and `s` and `t` are a [`Stream`]. W is 2^512.

use crate::asm::{at, emit, Address, Asm};
use crate::frame::{Local, Operand};
use crate::piece::{self, keystream, Piece, Wanted};
use crate::row::{self, Limb, CARRY, INVERSE};
use crate::seal::{TILE, WINDOW};
use crate::stream::{self, Stream};
use tinkey_registers::Workspace;

/// `out = a b`.
pub(crate) fn product(asm: &Asm) {
    piece::with_packed_keys(asm, || {
        asm.point("rbx", Operand::Out);
        wide_product(asm);
    });
    piece::unpack_keys(asm);
}

/// `out = a b / R mod c`.
pub(crate) fn multiply(asm: &Asm, reduction: &str) {
    piece::with_packed_keys(asm, || {
        point_at_scratch(asm);
        wide_product(asm);
    });
    emit!(asm, "jmp {reduction}");
}

/// `out = a² / R mod c`.
pub(crate) fn square(asm: &Asm, reduction: &str) {
    piece::with_packed_keys(asm, || {
        point_at_scratch(asm);
        wide_square(asm);
        asm.place(reduction);
        reduce(asm);
        subtract_if_carried(asm);
    });
    piece::unpack_keys(asm);
}

fn point_at_scratch(asm: &Asm) {
    let scratch = at("rbp").plus(Workspace::SCRATCH);
    emit!(asm, "lea rbx, {scratch}");
}

/// The keystream that opens a whole tile.
fn opening<'a>(halves: &[Piece<'a>; 2], tile: &Address) -> Vec<Wanted<'a>> {
    halves.iter().map(|half| half.of(tile)).collect()
}

/// Offers the limbs of an open tile in order.
fn each_limb(halves: &[Piece<'_>; 2], each: impl Fn(usize, Limb<'_>)) {
    halves.iter().for_each(|half| half.limbs().for_each(|index| each(index, half.limb(index))));
}

/// Seals the window as `tile`, after `first` has made use of the `others`' keystream.
fn seal_window(asm: &Asm, tile: &Address, others: Vec<Wanted<'_>>, first: impl FnOnce()) {
    let registers = &asm.vectors();
    let halves = Piece::halves(asm, registers);
    asm.begin_tile(&registers[0]);
    let wanted: Vec<_> = others.into_iter().chain(halves.iter().map(Piece::fresh)).collect();
    keystream(asm, &wanted);
    first();
    let plaintext = &asm.vectors();
    asm.end_tile(tile, &plaintext[0]);
    for half in halves {
        half.limbs().for_each(|index| half.gather(plaintext, index, WINDOW[index]));
        half.close(tile, plaintext);
    }
}

/// Runs `pass` once for each tile of `a`, with s at that tile, and seals the window above what it
/// wrote. t starts at `rbx`, and `stride` tiles further for each pass. Only the first pass finds
/// nothing there to add to.
fn passes(asm: &Asm, stride: usize, pass: impl Fn(Stream<'_>)) {
    let (source, target, left) = (Local::Source, Local::Target, Local::Outer);
    let run = |accumulate| {
        let (s, t) = (Local::S, Local::T);
        emit!(asm, "mov {source}, rax", "mov {s}, rax", "mov {target}, rbx", "mov {t}, rbx");
        pass(Stream::new(asm, accumulate));
        seal_window(asm, &stream::point(asm)[1], Vec::new(), || ());
    };
    asm.count_tiles(left);
    asm.point("rax", Operand::A);
    run(false);
    emit!(asm, "sub {left}, 1");
    asm.repeat_if_any(left, || {
        let stride = stride * TILE;
        emit!(
            asm,
            "mov rax, {source}",
            "add rax, {TILE}",
            "mov rbx, {target}",
            "add rbx, {stride}"
        );
        run(true);
    });
}

/// `[rbx] = Σ a_i b W^i`.
fn wide_product(asm: &Asm) {
    passes(asm, 1, |stream| {
        {
            let (s, a, registers) = (Local::S, &at("rdx"), &asm.vectors());
            let factor = &Piece::halves(asm, registers);
            asm.point("rax", Operand::B);
            emit!(asm, "mov rdx, {s}", "mov {s}, rax");
            let mut wanted = opening(factor, a);
            wanted.extend(stream.start());
            keystream(asm, &wanted);
            factor.iter().for_each(|half| half.open(a));
            each_limb(factor, |index, limb| row::set_factor_limb(asm, index, limb));
        }
        row::clear_window(asm);
        asm.for_each_tile(|| stream.tile(row::rectangle(asm)));
    });
}

/// `[rbx] = a²`, with each product of two different limbs computed once.
///
/// A pass walks the [`row::triangle`] on the diagonal, which leaves a tile of 2a as the factor, and
/// then takes that times the tiles above.
fn wide_square(asm: &Asm) {
    row::clear_carry(asm);
    passes(asm, 2, |stream| {
        let (passes_left, tiles_above) = (Local::Outer, Local::Inner);
        keystream(asm, &stream.start());
        stream.tile(row::triangle(asm));
        emit!(asm, "mov rax, {passes_left}", "sub rax, 1", "mov {tiles_above}, rax");
        asm.repeat_if_any(tiles_above, || stream.tile(row::rectangle(asm)));
    });
}

/// Adds to the double-width t in the scratch tiles the multiple of c that clears its lower half.
///
/// Each pass clears one tile. [`CARRY`] is minus the carry out of the tile that the last one ended on.
fn reduce(asm: &Asm) {
    let (target, s, t, tiles_above) = (Local::Target, Local::S, Local::T, Local::Inner);
    let (stream, modulus) = (Stream::new(asm, true), &asm.vectors());
    point_at_scratch(asm);
    asm.point("rsi", Operand::C);
    asm.point("rdi", Operand::Extra);
    {
        let [register] = &asm.vectors();
        let (inverse, modulus) = (Piece::new(asm, register, 0..1), Piece::halves(asm, modulus));
        let mut wanted = opening(&modulus, &at("rsi"));
        wanted.extend([inverse.of(&at("rdi")), stream.start_consuming(&at("rbx"))]);
        keystream(asm, &wanted);
        modulus.iter().for_each(|half| half.open(&at("rsi")));
        inverse.open(&at("rdi"));
        inverse.limb(0).move_to(asm, "rax");
        emit!(asm, "movq {INVERSE}, rax", "mov {target}, rbx");
    }
    row::clear_carry(asm);
    asm.count_tiles(Local::Outer);
    asm.repeat(Local::Outer, || {
        asm.point("rax", Operand::C);
        emit!(asm, "mov {s}, rax", "mov rbx, {target}", "mov {t}, rbx", "add {target}, {TILE}");
        {
            let upper = &asm.vectors::<2>();
            upper.iter().zip(modulus).for_each(|(upper, half)| upper.get_high(half));
            let limbs = Limb::of([&modulus[0], &upper[0], &modulus[1], &upper[1]]);
            row::clear_window(asm);
            stream.consume_tile(row::reduction(asm, limbs));
        }
        asm.count_tiles(tiles_above);
        emit!(asm, "sub {tiles_above}, 1");
        asm.repeat_if_any(tiles_above, || stream.tile(row::rectangle(asm)));

        let (registers, [_, tile]) = (&asm.vectors(), &stream::point(asm));
        let top = &Piece::halves(asm, registers);
        emit!(asm, "mov rsi, {target}", "movq rcx, {CARRY}");
        let mut wanted = opening(top, tile);
        wanted.push(stream.start_consuming(&at("rsi")));
        seal_window(asm, tile, wanted, || {
            top.iter().for_each(|half| half.open(tile));
            emit!(asm, "neg rcx");
            each_limb(top, |index, limb| row::apply(asm, "adc", index, limb));
            emit!(asm, "sbb rcx, rcx", "movq {CARRY}, rcx");
        });
    });
}

/// `out` = the upper half of t, less c if [`CARRY`] is set. The sum was below R + c.
fn subtract_if_carried(asm: &Asm) {
    let (target, [t, c, out]) = (Local::Target, &["rdi", "rsi", "rbx"].map(at));
    let ([mask], sum, subtrahend) = (&asm.vectors(), &asm.vectors(), &asm.vectors());
    let masks = mask.ymm();
    emit!(asm, "movq rax, {CARRY}", "vmovq {mask}, rax", "vpbroadcastq {masks}, {mask}");
    emit!(asm, "mov rdi, {target}", "xor edx, edx");
    asm.point("rsi", Operand::C);
    asm.point("rbx", Operand::Out);
    asm.for_each_tile(|| {
        let [sum, modulus] = &[sum, subtrahend].map(|registers| Piece::halves(asm, registers));
        let mut wanted = opening(sum, t);
        wanted.extend(opening(modulus, c));
        seal_window(asm, out, wanted, || {
            sum.iter().for_each(|half| half.open(t));
            modulus.iter().for_each(|half| half.open(c));
            for lanes in subtrahend.iter().map(|half| half.ymm()) {
                emit!(asm, "vpand {lanes}, {lanes}, {masks}");
            }
            each_limb(sum, |index, limb| limb.move_to(asm, WINDOW[index]));
            emit!(asm, "neg rdx");
            each_limb(modulus, |index, limb| row::apply(asm, "sbb", index, limb));
            emit!(asm, "sbb rdx, rdx");
        });
        emit!(asm, "add rsi, {TILE}", "add rdi, {TILE}", "add rbx, {TILE}");
    });
}
