//! The table of routines: for each, its equation, its cost, and the rule for each operand.
//!
//! An operand's type says what the routine may do with it. It may read an [`In`] and write an
//! [`Out`], whose rules give their size in tiles. It may read `&Bytes` and write `&mut Bytes`, whose
//! rules give their size in bytes. Beyond its operands it writes only the control block. A routine
//! that prepares keystream ahead also reads the counter of the tile after a number, so every layout
//! ends its tiles with a spare one.
//!
//! In the equations, R is 2^(512 `tiles`), and a *flag* is a number of one tile that is 0 or 1. The
//! *verdict* is a public bit in the control block. A routine of AES takes the first `bits` of its `key`,
//! and a sealed block is the first of a tile whose others are zeros. `polynomials.rs` has the terms of
//! ML-DSA's and ML-KEM's routines.

use super::choices::{has_comb, has_ladder, has_packs, is_wide, Batch, Field, Purpose};
use super::declare::routines;
use super::encoding::{Operand, Step};
use super::polynomials::{matrix_len, shape_of, Formula, Packing, Ring, COEFFICIENTS, MAX_LIST};
use super::polynomials::{MAX_SPONGE_BLOCKS, MAX_STREAM_TILES, POLYNOMIAL, RATE, STREAMS};
use super::polynomials::{PUBLIC_RATE, PUBLIC_SCRATCH, PUBLIC_SEED_WORDS};
use super::rules::{Kind, Rule, Typed, Valid, ANY};
use crate::features::Features;
use crate::place::{Bytes, Far, Out, Sealed};
use crate::workspace::{Block, Envelope, NEAR, PARITY_CHUNK, TILE_BITS, TILE_BYTES};
use core::ops::RangeInclusive;
use tinkey_core::curve::Curve;
use tinkey_core::key::MAX_ASSOCIATED_LEN;
use tinkey_core::lattice::Lattice;
use tinkey_core::{for_every_curve, MasterKey, VaultId};

/// The widest number that arithmetic takes, in tiles.
pub const MAX_TILES: usize = 8;
/// The widest private part of a key, in tiles: five numbers of half the widest modulus.
pub(crate) const MAX_KEY_TILES: usize = 5 * MAX_TILES / 2;
/// The bits in a window of an exponent or scalar, wherever the table has room for that many.
pub const WINDOW_BITS: usize = 5;
/// The most windows that one step takes: as many as fit a limb.
pub const MAX_WINDOWS: usize = 64 / WINDOW_BITS;
/// The most bits that one step of a ladder takes.
pub const MAX_LADDER_BITS: usize = 63;
/// The same on a wide curve, where a bit takes three times as long.
pub const MAX_WIDE_LADDER_BITS: usize = 26;
/// The tiles in which [`Routine::CombWide`] keeps its elements.
pub const COMB_SCRATCH: usize = 12;
/// The tiles in which [`Routine::LadderWide`] keeps its elements.
pub const LADDER_SCRATCH: usize = 18;
/// How many odd primes [`Routine::Sieve`] tries: nearly all below 2^12.
pub const SIEVE_PRIMES: usize = 560;
/// The bytes in a block of SHA-512.
pub const SHA512_BLOCK: usize = 128;
/// The most blocks of SHA-512 that one step takes.
pub(crate) const MAX_BLOCKS: usize = 16;
/// The bytes in a block of SHA-256.
pub const SHA256_BLOCK: usize = 64;
/// The most blocks of SHA-256 that one step takes.
pub(crate) const MAX_BLOCKS_256: usize = 128;
/// The sizes of a key of AES. No single flipped bit turns one into the other.
pub const AES_BITS: [usize; 2] = [128, 256];
/// The most blocks of AES that one step takes.
pub const MAX_AES_BLOCKS: usize = 768;
/// The bytes that [`Routine::CounterGhash`] takes at a time.
pub const GCM_GROUP: usize = 512;

const WIDTHS: RangeInclusive<usize> = 1..=MAX_TILES;
const KEY_WIDTHS: RangeInclusive<usize> = 1..=MAX_KEY_TILES;
const ASSOCIATED_BLOCKS: RangeInclusive<usize> = 1..=MAX_ASSOCIATED_LEN.div_ceil(BLOCK);
const AES_BLOCKS: RangeInclusive<usize> = 1..=MAX_AES_BLOCKS;
const LISTS: RangeInclusive<usize> = 1..=MAX_LIST;
const STREAM_TILES: RangeInclusive<usize> = 1..=MAX_STREAM_TILES;
const BLOCK: usize = size_of::<Block>();
const MASTER_KEY: usize = size_of::<MasterKey>();

type In<'a> = &'a Sealed<'a>;

/// How many windows a scalar of `curve` has.
pub const fn windows_of(curve: Curve) -> usize {
    curve.order_bits().div_ceil(WINDOW_BITS)
}

for_every_curve!(|curve| match is_wide(curve) {
    true => assert!(curve.order_bits() <= 521, "the costs of the wide routines are those of P-521"),
    false => assert!(curve.order_bits() <= 384, "the costs of the others are those of P-384"),
});

routines! {
    /// `out = a b / R mod modulus`, below R, where `inverse` is the [`Routine::Inverse`] of the
    /// modulus. It is quicker if `a` and `b` are the same place.
    Multiply for [Baseline, Vaes] costs 2 * tiles * (tiles + 1) => {
        tiles: usize = WIDTHS,
        out: Out<'a> = tiles,
        a: In<'a> = tiles,
        b: In<'a> = tiles,
        modulus: In<'a> = tiles,
        inverse: In<'a> = 1,
        scratch: Out<'a> = 2 * tiles,
    }

    /// `out = a - b mod R`, and the flag `carry` says whether `a < b`.
    Subtract for [Baseline] costs 1 + tiles => {
        tiles: usize = WIDTHS,
        out: Out<'a> = tiles,
        carry: Out<'a> = 1,
        a: In<'a> = tiles,
        b: In<'a> = tiles,
    }

    /// `out = then` if `flag` is 1, and `otherwise` if it is 0.
    Choose for [Baseline] costs 1 + 2 * tiles => {
        tiles: usize = WIDTHS,
        out: Out<'a> = tiles,
        flag: In<'a> = 1,
        then: In<'a> = tiles,
        otherwise: In<'a> = tiles,
    }

    /// `out` = the public `bytes`, read as a little-endian number.
    Load for [Baseline] costs 1 + tiles => {
        tiles: usize = KEY_WIDTHS,
        out: Out<'a> = tiles,
        bytes: &'a Bytes = tiles * TILE_BYTES,
    }

    /// `out = a + b mod R`, and the flag `carry` says whether the sum reached R.
    Add for [Baseline] costs 1 + tiles => {
        tiles: usize = WIDTHS,
        out: Out<'a> = tiles,
        carry: Out<'a> = 1,
        a: In<'a> = tiles,
        b: In<'a> = tiles,
    }

    /// `out = a`.
    Copy for [Baseline] costs 1 + 2 * tiles => {
        tiles: usize = WIDTHS,
        out: Out<'a> = tiles,
        a: In<'a> = tiles,
    }

    /// `out` = entry `i` of `table`, where `i` is the window of `bits` bits of `index` that begins
    /// at bit `start`.
    Select for [Baseline] costs 1 + 2 * tiles => {
        tiles: usize = WIDTHS,
        bits: usize = 1..=WINDOW_BITS,
        start: usize = 0..=MAX_TILES * TILE_BITS,
        out: Out<'a> = tiles,
        table: In<'a> = tiles << bits,
        index: In<'a> = (start + bits).div_ceil(TILE_BITS)..,
    }

    /// `out = power`, taken through `count` windows of `exponent`, from the top down to the one that
    /// begins at bit `start`. For each window there are [`WINDOW_BITS`] squarings and a product with
    /// the entry of `table` that it names, all as in [`Routine::Multiply`].
    Windows for [Baseline] costs 48 * count => {
        count: usize = 1..=MAX_WINDOWS,
        start: usize = 0..=2 * TILE_BITS - count * WINDOW_BITS,
        out: Out<'a> = 2,
        power: In<'a> = 2,
        exponent: In<'a> = 2,
        modulus: In<'a> = 2,
        table: In<'a> = 2 << WINDOW_BITS,
    }

    /// `out = a b`.
    Product for [Baseline] costs 2 * tiles * (tiles + 1) => {
        tiles: usize = WIDTHS,
        out: Out<'a> = 2 * tiles,
        a: In<'a> = tiles,
        b: In<'a> = tiles,
    }

    /// `out = -1 / a mod 2^64`, for an odd `a`.
    Inverse for [Baseline] costs 2 => {
        out: Out<'a> = 1,
        a: In<'a> = 1,
    }

    /// Declassifies whether `a` is zero, as the verdict.
    IsZero for [Baseline] costs 1 + tiles => {
        tiles: usize = WIDTHS,
        a: In<'a> = tiles,
    }

    /// Declassifies `a` to the public bytes `out`, but only the tiles that equal those of `witness`.
    /// The others become zeros. The verdict is whether all tiles were equal.
    Reveal for [Baseline] costs 1 + tiles => {
        tiles: usize = WIDTHS,
        out: &'a mut Bytes = tiles * TILE_BYTES,
        a: In<'a> = tiles,
        witness: In<'a> = tiles,
    }

    /// `out = ciphertext`, decrypted with AES-256-GCM-SIV as the [`Envelope`] says, after which
    /// `blocks` blocks of associated data follow. Declassifies whether it is authentic, as the
    /// verdict. If a master key `is_given`, that `master_key` stands in for the host's.
    Unwrap for [Baseline] costs 40 + 8 * tiles + blocks / 8 => {
        tiles: usize = KEY_WIDTHS,
        blocks: usize = ASSOCIATED_BLOCKS,
        out: Out<'a> = tiles,
        envelope: &'a Bytes = size_of::<Envelope>() + blocks * BLOCK,
        ciphertext: &'a Bytes = tiles * TILE_BYTES,
        is_given: bool = ANY,
        master_key: &'a Bytes = usize::from(is_given) * MASTER_KEY,
    }

    /// The inverse of [`Routine::Unwrap`]: encrypts `private` to the public bytes `out`, and
    /// declassifies the tag into the [`Envelope`].
    Wrap for [Baseline] costs 40 + 8 * tiles + blocks / 8 => {
        tiles: usize = KEY_WIDTHS,
        blocks: usize = ASSOCIATED_BLOCKS,
        out: &'a mut Bytes = tiles * TILE_BYTES,
        envelope: &'a mut Bytes = size_of::<Envelope>() + blocks * BLOCK,
        private: In<'a> = tiles,
        is_given: bool = ANY,
        master_key: &'a Bytes = usize::from(is_given) * MASTER_KEY,
    }

    /// Declassifies whether `master_key` yields the identifier `vault`, as the verdict.
    Identify for [Baseline] costs 2 => {
        master_key: &'a Bytes = MASTER_KEY,
        vault: &'a Bytes = size_of::<VaultId>(),
    }

    /// `out` = the secret random number that has this `number` among the operation's draws.
    Draw for [Baseline] costs 40 + 8 * tiles => {
        tiles: usize = WIDTHS,
        out: Out<'a> = tiles,
        purpose: Purpose = ANY,
        number: u32 = ANY,
    }

    /// `out` = how many of the first [`SIEVE_PRIMES`] odd primes divide `a`.
    Sieve for [Baseline] costs SIEVE_PRIMES / 3 * tiles => {
        tiles: usize = WIDTHS,
        out: Out<'a> = 1,
        a: In<'a> = tiles,
    }

    /// `out = a & keep | set`.
    Mask for [Baseline] costs 2 => {
        out: Out<'a> = 1,
        a: In<'a> = 1,
        keep: In<'a> = 1,
        set: In<'a> = 1,
    }

    /// `out` = SHA-512's `state` after the `count` public `blocks`, with `secret` XORed into the
    /// start of the first. A state is in the byte order of a digest.
    Compress for [Baseline] costs 8 * count => {
        count: usize = 1..=MAX_BLOCKS,
        tiles: usize = 1..=2,
        out: Out<'a> = 1,
        state: In<'a> = 1,
        secret: In<'a> = tiles,
        blocks: &'a Bytes = count * SHA512_BLOCK,
    }

    /// As [`Routine::Compress`], for SHA-256.
    Compress256 for [Baseline, Sha] costs 6 + 6 * count => {
        count: usize = 1..=MAX_BLOCKS_256,
        out: Out<'a> = 1,
        state: In<'a> = 1,
        secret: In<'a> = 1,
        blocks: &'a Bytes = count * SHA256_BLOCK,
    }

    /// Declassifies the public `text` XOR AES's keystream, to `out`. The counter of block `i` is `counter`,
    /// with `first + i` added to its last 32 bits.
    Counter for [Baseline, Vaes, Avx512] costs 8 + blocks / 4 => {
        bits: usize = AES_BITS.contains(&bits),
        first: u32 = ANY,
        blocks: usize = AES_BLOCKS,
        out: &'a mut Bytes = blocks * BLOCK,
        text: &'a Bytes = blocks * BLOCK,
        key: In<'a> = 1,
        counter: In<'a> = 1,
    }

    /// `out` = GHASH's `state` after the public `data`, under `key`.
    Ghash for [Baseline, Vaes, Avx512] costs 8 + blocks / 4 => {
        blocks: usize = 1..=2 * MAX_AES_BLOCKS,
        out: Out<'a> = 1,
        state: In<'a> = 1,
        key: In<'a> = 1,
        data: &'a Bytes = blocks * BLOCK,
    }

    /// [`Routine::Counter`] from the second half of `window` to its first, and [`Routine::Ghash`] of that
    /// result, as GCM does them under `key` after the `first` groups of a message.
    CounterGhash for [Avx512] costs 8 + 4 * groups => {
        bits: usize = AES_BITS.contains(&bits),
        first: usize = 0..=usize::from(u16::MAX),
        groups: usize = 1..=MAX_AES_BLOCKS * BLOCK / GCM_GROUP,
        out: Out<'a> = 1,
        window: &'a mut Bytes = 2 * groups * GCM_GROUP,
        key: In<'a> = 1,
        counter: In<'a> = 1,
        state: In<'a> = 1,
    }

    /// `out` = the last block of the public `data`, encrypted with AES in CBC mode from the IV `state`.
    Chain for [Baseline] costs 8 + blocks => {
        bits: usize = AES_BITS.contains(&bits),
        blocks: usize = AES_BLOCKS,
        out: Out<'a> = 1,
        state: In<'a> = 1,
        key: In<'a> = 1,
        data: &'a Bytes = blocks * BLOCK,
    }

    /// `out = a XOR b`, for their first blocks.
    Xor for [Baseline] costs 2 => {
        out: Out<'a> = 1,
        a: In<'a> = 1,
        b: In<'a> = 1,
    }

    /// `out` = the first block of `a`, doubled as for CMAC's subkeys.
    Double for [Baseline] costs 2 => {
        out: Out<'a> = 1,
        a: In<'a> = 1,
    }

    /// Declassifies the public `text`, encrypted with AES, to `out`. The mode is CBC from an IV of zeros
    /// if it `is_chained`, and otherwise ECB.
    Encipher for [Baseline] costs 8 + blocks => {
        bits: usize = AES_BITS.contains(&bits),
        is_chained: bool = ANY,
        blocks: usize = AES_BLOCKS,
        out: &'a mut Bytes = blocks * BLOCK,
        text: &'a Bytes = blocks * BLOCK,
        key: In<'a> = 1,
    }

    /// Declassifies the public `text`, decrypted with AES in ECB mode, to `out`.
    Decipher for [Baseline] costs 8 + blocks / 4 => {
        bits: usize = AES_BITS.contains(&bits),
        blocks: usize = AES_BLOCKS,
        out: &'a mut Bytes = blocks * BLOCK,
        text: &'a Bytes = blocks * BLOCK,
        key: In<'a> = 1,
    }

    /// Takes the first `count` limbs of `data`, and `check`, through as many rounds of AES key wrap, from
    /// round `first` on. The results are `out` and `out_check`.
    WrapPass for [Baseline] costs 20 => {
        bits: usize = AES_BITS.contains(&bits),
        first: usize = 0..=usize::from(u16::MAX),
        count: usize = 1..=TILE_BYTES / 8,
        out: Out<'a> = 1,
        out_check: Out<'a> = 1,
        data: In<'a> = 1,
        check: In<'a> = 1,
        key: In<'a> = 1,
    }

    /// The inverse of [`Routine::WrapPass`].
    UnwrapPass for [Baseline] costs 20 => {
        bits: usize = AES_BITS.contains(&bits),
        first: usize = 0..=usize::from(u16::MAX),
        count: usize = 1..=TILE_BYTES / 8,
        out: Out<'a> = 1,
        out_check: Out<'a> = 1,
        data: In<'a> = 1,
        check: In<'a> = 1,
        key: In<'a> = 1,
    }

    /// `out = (X, Y, Z)`, a tile each, where `(X / Z, Y / Z)` is `scalar` times the base point of
    /// `curve`. The scalar is below the order.
    Comb for [Baseline] costs 1800 => {
        curve: Curve = has_comb(curve) && !is_wide(curve),
        out: Out<'a> = 3,
        scalar: In<'a> = 1,
    }

    /// `out` = the ladder's `state`, taken through `count` bits of `scalar`, from the top down to
    /// bit `start`. A state is X and Z of two points, a tile each, whose difference has this `x`.
    Ladder for [Baseline] costs 30 * count => {
        curve: Curve = has_ladder(curve) && !is_wide(curve),
        count: usize = 1..=MAX_LADDER_BITS,
        start: usize = 0..=TILE_BITS - count,
        out: Out<'a> = 4,
        state: In<'a> = 4,
        scalar: In<'a> = 1,
        x: In<'a> = 1,
    }

    /// `out` = each tile of `a` divided by `b`, in `field`. Dividing by zero gives zero.
    Divide for [Baseline] costs 150 => {
        field: Field = field.has_form() && !field.is_wide(),
        tiles: usize = WIDTHS,
        out: Out<'a> = tiles,
        a: In<'a> = tiles,
        b: In<'a> = 1,
    }

    /// A part of [`Routine::Comb`] on a wide curve, with two tiles to a coordinate: `out = sum` plus the
    /// points of `count` windows of `digits`, from number `window` on, which begins at bit `start`.
    /// The first window takes no `sum`, and the last gives what that routine does. The `digits` are
    /// the scalar plus (2^L - 1) / 2 modulo the order, where L is the bits in all windows.
    CombWide for [Baseline] costs 20 + 60 * count => {
        curve: Curve = is_wide(curve),
        count: usize = 1..=MAX_WINDOWS,
        window: usize = 0..=windows_of(curve) - count,
        start: usize = window * WINDOW_BITS,
        out: Out<'a> = 6,
        sum: In<'a> = 6,
        digits: In<'a> = 2,
        scratch: Out<'a> = COMB_SCRATCH,
    }

    /// As [`Routine::Ladder`], on a wide curve, with two tiles to a coordinate.
    LadderWide for [Baseline] costs 20 + 90 * count => {
        curve: Curve = is_wide(curve),
        count: usize = 1..=MAX_WIDE_LADDER_BITS,
        start: usize = 0..=curve.order_bits() - count,
        out: Out<'a> = 8,
        state: In<'a> = 8,
        scalar: In<'a> = 2,
        x: In<'a> = 2,
        scratch: Out<'a> = LADDER_SCRATCH,
    }

    /// `out = 2^1024 / a`, in a `field` of a wide curve. `a` is below the field's size, and zero gives
    /// zero.
    Reciprocal for [Baseline] costs 250 => {
        field: Field = field.has_form() && field.is_wide(),
        out: Out<'a> = 2,
        a: In<'a> = 2,
    }

    /// Ends the slice with a refusal unless the operation keeps a parity and that is right. Here
    /// `layout` is all of its tiles and public bytes.
    CheckParity for [Baseline] costs 2 => {
        chunks: usize = 1..=NEAR / PARITY_CHUNK,
        layout: &'a Bytes = chunks * PARITY_CHUNK,
    }

    /// Overwrites the debug registers with words from RDRAND XOR the `fresh` bytes, and declassifies the
    /// `identifier` of the master key that they then give. The verdict is whether RDRAND worked, and
    /// nothing changes unless it did. The CPU must have that instruction.
    Seed for [Baseline] costs 100 => {
        identifier: &'a mut Bytes = size_of::<VaultId>(),
        fresh: &'a Bytes = MASTER_KEY,
    }

    /// Declassifies the master key XOR the start of `key`, to `out`. The verdict is whether `key` starts
    /// as `witness` does, and nothing is written unless it does.
    Enclose for [Baseline] costs 40 => {
        out: &'a mut Bytes = MASTER_KEY,
        key: In<'a> = 1,
        witness: In<'a> = 1,
    }

    /// The verdict is whether `ciphertext` XOR the start of `key` is the master key of `vault`. If so,
    /// declassifies the `pad` with which the debug registers give that key.
    Adopt for [Baseline] costs 40 => {
        pad: &'a mut Bytes = MASTER_KEY,
        key: In<'a> = 1,
        ciphertext: &'a Bytes = MASTER_KEY,
        vault: &'a Bytes = size_of::<VaultId>(),
    }

    /// The same `out` as that of [`Routine::Multiply`], for the widths that IFMA has a batch of one for.
    MultiplyIfma for [Avx512] costs 4 * batch.tiles() => {
        batch: Batch = batch.numbers() == 1,
        out: Out<'a> = batch.tiles(),
        a: In<'a> = batch.tiles(),
        b: In<'a> = batch.tiles(),
        modulus: In<'a> = batch.tiles(),
    }

    /// As [`Routine::Windows`], for each number of `batch`. Every operand has those side by side. Each
    /// product is divided by R 2^δ in place of R, where δ is [`Batch::spare_bits`].
    WindowsIfma for [Avx512] costs 12 * batch.all_tiles() * count => {
        batch: Batch = ANY,
        count: usize = 1..=MAX_WINDOWS,
        start: usize = 0..=batch.tiles() * TILE_BITS - count * WINDOW_BITS,
        out: Out<'a> = batch.all_tiles(),
        power: In<'a> = batch.all_tiles(),
        exponents: In<'a> = batch.all_tiles(),
        moduli: In<'a> = batch.all_tiles(),
        tables: In<'a> = batch.all_tiles() << WINDOW_BITS,
    }

    /// For each number of `batch`, the table of [`Routine::WindowsIfma`]. Entry 0 is `first`, and each
    /// other is the one before it times the base, as in [`Routine::MultiplyIfma`].
    TablesIfma for [Avx512] costs 80 * batch.all_tiles() => {
        batch: Batch = ANY,
        out: Out<'a> = batch.all_tiles() << WINDOW_BITS,
        first: In<'a> = batch.all_tiles(),
        bases: In<'a> = batch.all_tiles(),
        moduli: In<'a> = batch.all_tiles(),
    }

    /// The same point as that of [`Routine::Comb`]. X, Y and Z may have another common factor.
    CombIfma for [Avx512] costs 150 => {
        curve: Curve = has_comb(curve) && has_packs(curve),
        out: Out<'a> = 3,
        scalar: In<'a> = 1,
    }

    /// The same points as those of [`Routine::Ladder`]. X and Z of each may have another common factor.
    LadderIfma for [Avx512] costs 4 * count => {
        curve: Curve = has_ladder(curve) && has_packs(curve),
        count: usize = 1..=MAX_LADDER_BITS,
        start: usize = 0..=TILE_BITS - count,
        out: Out<'a> = 4,
        state: In<'a> = 4,
        scalar: In<'a> = 1,
        x: In<'a> = 1,
    }

    /// `out` = the NTT of each polynomial of `a`, whose coefficients are below 2^21 for ML-DSA, and
    /// below q for ML-KEM, in absolute value. It is not reduced.
    Transform for [Baseline, Vaes, Avx512] costs 20 * count => {
        ring: Ring = ANY,
        count: usize = LISTS,
        out: Far<Out<'a>> = count * POLYNOMIAL,
        a: Far<In<'a>> = count * POLYNOMIAL,
    }

    /// `out` = 2^32 times the inverse NTT of each polynomial of `a`, from -q / 2 to q / 2. The factor
    /// undoes that of the products below, whose results are small enough for it.
    TransformBack for [Baseline, Vaes, Avx512] costs 20 * count => {
        ring: Ring = ANY,
        count: usize = LISTS,
        out: Far<Out<'a>> = count * POLYNOMIAL,
        a: Far<In<'a>> = count * POLYNOMIAL,
    }

    /// `out` = `formula` of each coefficient of `a`, `b` and `c`. The number `tally` is the sum of what
    /// the formula counts.
    Map for [Baseline, Vaes, Avx512] costs 2 + 10 * count => {
        formula: Formula = ANY,
        count: usize = LISTS,
        out: Far<Out<'a>> = count * POLYNOMIAL,
        tally: Out<'a> = 1,
        a: Far<In<'a>> = count * POLYNOMIAL,
        b: Far<In<'a>> = count * POLYNOMIAL,
        c: Far<In<'a>> = count * POLYNOMIAL,
    }

    /// `out = factor a / 2^32`, for each polynomial of `a`. All are NTTs of ML-DSA.
    Scale for [Baseline, Vaes, Avx512] costs 3 + 6 * count => {
        count: usize = LISTS,
        out: Far<Out<'a>> = count * POLYNOMIAL,
        factor: Far<In<'a>> = POLYNOMIAL,
        a: Far<In<'a>> = count * POLYNOMIAL,
    }

    /// `out = matrix a / 2^32`, where the public `matrix` has `rows`. All are NTTs.
    MatrixProduct for [Baseline, Vaes, Avx512] costs 20 + 10 * rows => {
        lattice: Lattice = ANY,
        rows: usize = LISTS,
        out: Far<Out<'a>> = rows * POLYNOMIAL,
        matrix: Far<&'a Bytes> = matrix_len(lattice, rows),
        a: Far<In<'a>> = shape_of(lattice).1 * POLYNOMIAL,
    }

    /// `out` = the sum of the products of the polynomials of `a` and `b`, divided by 2^32. All are NTTs
    /// of ML-KEM.
    InnerProduct for [Baseline, Avx512] costs 4 + 8 * count => {
        count: usize = LISTS,
        out: Far<Out<'a>> = POLYNOMIAL,
        a: Far<In<'a>> = count * POLYNOMIAL,
        b: Far<In<'a>> = count * POLYNOMIAL,
    }

    /// `out` = the polynomial that the string `packed` stands for.
    Unpack for [Baseline, Avx512] costs 8 => {
        packing: Packing = ANY,
        out: Far<Out<'a>> = POLYNOMIAL,
        packed: Far<In<'a>> = packing.tiles(),
    }

    /// `out` = the coefficients of `a` in so many `bits` each, which they must fit, and then zeros.
    Pack for [Baseline, Avx512] costs 6 * count => {
        bits: usize = matches!(bits, 1 | 4 | 6),
        count: usize = if bits == 1 { 1..=1 } else { LISTS },
        out: Far<Out<'a>> = (count * COEFFICIENTS * bits).div_ceil(TILE_BITS),
        a: Far<In<'a>> = count * POLYNOMIAL,
    }

    /// `out` = the public `numbers`, which are signed and have 16 bits, as coefficients.
    Lift for [Baseline, Avx512] costs 3 * count => {
        count: usize = LISTS,
        out: Far<Out<'a>> = count * POLYNOMIAL,
        numbers: Far<&'a Bytes> = count * COEFFICIENTS * 2,
    }

    /// Declassifies the coefficients of `a` to `out`, but only those that equal the ones of `witness`.
    /// The others become zeros. The verdict is whether all were equal.
    Release for [Baseline, Avx512] costs 6 * count => {
        count: usize = LISTS,
        out: Far<&'a mut Bytes> = count * POLYNOMIAL * TILE_BYTES,
        a: Far<In<'a>> = count * POLYNOMIAL,
        witness: Far<In<'a>> = count * POLYNOMIAL,
    }

    /// Declassifies which nibbles of `stream` ML-DSA rejects when it samples with `eta`: each nibble of
    /// `out` is 1 if so, and otherwise 0.
    Screen for [Baseline, Avx512] costs 1 + tiles => {
        eta: usize = matches!(eta, 2 | 4),
        tiles: usize = STREAM_TILES,
        out: Far<&'a mut Bytes> = tiles * TILE_BYTES,
        stream: Far<In<'a>> = tiles,
    }

    /// `out` = the secret polynomial of ML-DSA whose coefficients come from the nibbles of `stream` at
    /// the public `positions`. The generator gives their format.
    Gather for [Baseline, Avx512] costs 4 + 2 * tiles => {
        eta: usize = matches!(eta, 2 | 4),
        tiles: usize = STREAM_TILES,
        out: Far<Out<'a>> = POLYNOMIAL,
        stream: Far<In<'a>> = tiles,
        positions: &'a Bytes = 2 * COEFFICIENTS,
    }

    /// `out` = the start of Keccak's state, once it has absorbed `blocks` of the padded `message`.
    Absorb for [Baseline, Avx512] costs 2 + 14 * blocks => {
        blocks: usize = 1..=MAX_SPONGE_BLOCKS,
        out: Out<'a> = 2,
        message: Far<In<'a>> = (blocks * RATE).div_ceil(TILE_BYTES),
    }

    /// As [`Routine::Absorb`], for a public `message`. Into its start are XORed the 32 bytes of `secret`
    /// from byte `start` on.
    Hash for [Baseline, Avx512] costs 4 + 12 * blocks => {
        blocks: usize = 1..=MAX_SPONGE_BLOCKS,
        start: usize = start % BLOCK == 0 && start < MAX_TILES * TILE_BYTES,
        out: Out<'a> = 2,
        secret: In<'a> = (start + 2 * BLOCK).div_ceil(TILE_BYTES)..,
        message: &'a Bytes = blocks * RATE,
    }

    /// `out` = the start of SHAKE256's output, for `len` bytes of `seed` from byte `start` on. After
    /// them comes `tail`, which ends with the first byte of the padding.
    Expand for [Baseline] costs 4 + 7 * tiles => {
        len: usize = matches!(len, 32 | 64),
        tail: u32 = ANY,
        start: usize = start % BLOCK == 0 && start < MAX_TILES * TILE_BYTES,
        tiles: usize = STREAM_TILES,
        out: Far<Out<'a>> = tiles,
        seed: In<'a> = (start + len).div_ceil(TILE_BYTES)..,
    }

    /// [`STREAMS`] results of [`Routine::Expand`], one after the other. `tail` grows by one with each.
    ExpandMany for [Avx512] costs 4 + 7 * tiles => {
        len: usize = matches!(len, 32 | 64),
        tail: u32 = ANY,
        start: usize = start % BLOCK == 0 && start < MAX_TILES * TILE_BYTES,
        tiles: usize = STREAM_TILES,
        out: Far<Out<'a>> = STREAMS * tiles,
        seed: In<'a> = (start + len).div_ceil(TILE_BYTES)..,
    }

    /// `out` = the first `blocks` of SHAKE128's output, for each of [`STREAMS`] public `seeds`. Both have
    /// the first 64-bit word of each stream, then the second of each, and so on.
    ExpandPublic for [Baseline, Avx512] costs 4 + 30 * blocks => {
        blocks: usize = 1..=MAX_SPONGE_BLOCKS,
        out: Far<&'a mut Bytes> = STREAMS * blocks * PUBLIC_RATE,
        seeds: &'a Bytes = STREAMS * 8 * PUBLIC_SEED_WORDS,
        scratch: Far<&'a mut Bytes> = PUBLIC_SCRATCH,
    }
}

impl Routine {
    /// The number by which a step names the routine's form for `features`.
    pub const fn opcode(self, features: Features) -> u16 {
        u16::from_le_bytes([self as u8, features as u8])
    }

    /// Every form of every routine.
    pub fn all_forms() -> impl Iterator<Item = (Self, Features)> {
        Self::ALL
            .iter()
            .flat_map(|&routine| routine.forms().iter().map(move |&form| (routine, form)))
    }

    /// The routine and the form that `step` names, if there is one and the step is intact.
    pub fn of(step: &Step) -> Option<(Self, Features)> {
        let opcode = step.is_intact().then(|| step.get(Operand::OPCODE))?;
        Self::all_forms().find(|&(routine, form)| usize::from(routine.opcode(form)) == opcode)
    }

    /// The form for the largest set of features within `features`.
    #[inline]
    fn best_form(self, features: Features) -> Option<Features> {
        self.forms().iter().copied().rfind(|&form| form <= features)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::{Layout, Needs};
    use crate::place::Places;

    const LAYOUT: Layout = Layout::new(Needs {
        numbers: 4,
        number_tiles: 9,
        table_tiles: 64,
        public_bytes: 256,
        ..Needs::NOTHING
    });

    fn is_valid(step: impl Typed) -> bool {
        step.check(Features::Baseline).is_some()
    }

    #[test]
    fn every_operand_must_have_the_size_of_its_rule() {
        let places = Places::new(&LAYOUT);
        let product = |tiles, [out, a, b]: [usize; 3]| {
            let [mut out, a, b] = [out, a, b].map(|tiles| places.number(tiles));
            is_valid(typed::Product { tiles, out: out.out(), a: &a, b: &b })
        };
        assert!(product(2, [4, 2, 2]));
        for sizes in [[3, 2, 2], [5, 2, 2], [4, 1, 2], [4, 2, 3]] {
            assert!(!product(2, sizes), "{sizes:?}");
        }
        // No place of the layout has ten tiles.
        assert!(!product(0, [0; 3]) && !product(5, [10, 5, 5]));

        let reveal = |len| {
            let (a, out) = (&places.number(1), &mut Bytes::all(&LAYOUT).take(len));
            is_valid(typed::Reveal { tiles: 1, out, a, witness: a })
        };
        assert_eq!([63, 64, 65].map(reveal), [false, true, false]);
    }

    #[test]
    fn a_window_must_lie_in_its_number_and_its_table() {
        let places = Places::new(&LAYOUT);
        let select = |bits, start, entries| {
            let (mut out, index, table) =
                (places.number(1), places.number(1), places.table(entries));
            is_valid(typed::Select {
                tiles: 1,
                bits,
                start,
                out: out.out(),
                table: &table,
                index: &index,
            })
        };
        assert!(select(5, 507, 32));
        assert!(!select(5, 508, 32) && !select(5, 0, 16) && !select(6, 0, 64));
        assert!(!select(usize::MAX, 0, 32) && !select(5, usize::MAX, 32));
    }

    #[test]
    fn a_curve_must_have_the_routine() {
        let places = Places::new(&LAYOUT);
        let comb = |curve| {
            let (mut out, scalar) = (places.number(3), places.number(1));
            is_valid(typed::Comb { curve, out: out.out(), scalar: &scalar })
        };
        assert_eq!([Curve::P256, Curve::X25519, Curve::K163].map(comb), [true, false, false]);
    }

    #[test]
    fn a_step_names_the_best_form_that_the_cpu_can_run() {
        let forms = |routine: Routine| Features::ALL.map(|features| routine.best_form(features));
        use Features::{Avx512, Baseline, Vaes};
        assert_eq!(forms(Routine::Multiply), [Baseline, Baseline, Vaes, Vaes].map(Some));
        assert_eq!(forms(Routine::MultiplyIfma), [None, None, None, Some(Avx512)]);
        assert_eq!(forms(Routine::Add), [Some(Baseline); 4]);
    }
}
