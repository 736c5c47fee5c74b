//! The constants modulo each curve's order, which the compiler works out.

use crate::step::{tiles_of, windows_of, WINDOW_BITS};
use crate::workspace::{TILE_BITS, TILE_BYTES};
use tinkey_core::curve::Curve;

const BYTES: usize = 2 * TILE_BYTES;
const LIMBS: usize = BYTES / 8;

/// A number of two tiles, little-endian.
type Limbs = [u64; LIMBS];

/// Numbers modulo an order, in little-endian bytes. R is 2^512 for each tile of that order.
#[derive(Clone, Copy)]
pub(crate) struct Radix {
    /// R.
    pub(crate) first: [u8; BYTES],
    /// R².
    pub(crate) second: [u8; BYTES],
    /// (2^L - 1) / 2, where L is the bits in all of the comb's windows.
    pub(crate) comb_offset: [u8; BYTES],
}

/// The constants of `curve`.
pub(crate) fn of(curve: Curve) -> &'static Radix {
    static ALL: [Radix; Curve::ALL.len()] = {
        let zeros = Radix { first: [0; BYTES], second: [0; BYTES], comb_offset: [0; BYTES] };
        let (mut all, mut index) = ([zeros; Curve::ALL.len()], 0);
        while index < all.len() {
            all[index] = work_out(Curve::ALL[index]);
            index += 1;
        }
        all
    };
    &ALL[curve as usize]
}

const fn work_out(curve: Curve) -> Radix {
    let (order, one) = (&limbs(curve.parameters().order), limbs(&[1]));
    let first = doubled(one, tiles_of(curve) * TILE_BITS, order);
    let second = doubled(first, tiles_of(curve) * TILE_BITS, order);
    // Half of the odd order, rounded down, is -1/2.
    let power = doubled(one, windows_of(curve) * WINDOW_BITS - 1, order);
    let comb_offset = add(&power, &halved(order), order);
    Radix { first: bytes(first), second: bytes(second), comb_offset: bytes(comb_offset) }
}

/// `a + b mod order`, both below it.
const fn add(a: &Limbs, b: &Limbs, order: &Limbs) -> Limbs {
    // The sum, and beside it that less the order.
    let (mut sum, mut reduced) = ([0; LIMBS], [0; LIMBS]);
    let (mut carry, mut borrow, mut limb) = (0, 0, 0);
    while limb < LIMBS {
        carry += a[limb] as u128 + b[limb] as u128;
        (sum[limb], carry) = (carry as u64, carry >> 64);
        borrow += sum[limb] as i128 - order[limb] as i128;
        (reduced[limb], borrow) = (borrow as u64, borrow >> 64);
        limb += 1;
    }
    if borrow == 0 {
        reduced
    } else {
        sum
    }
}

/// `number 2^times mod order`.
const fn doubled(mut number: Limbs, mut times: usize, order: &Limbs) -> Limbs {
    while times > 0 {
        (number, times) = (add(&number, &number, order), times - 1);
    }
    number
}

const fn halved(number: &Limbs) -> Limbs {
    let (mut half, mut limb) = ([0; LIMBS], 0);
    while limb + 1 < LIMBS {
        half[limb] = number[limb] >> 1 | number[limb + 1] << 63;
        limb += 1;
    }
    half
}

const fn limbs(big_endian: &[u8]) -> Limbs {
    let (mut limbs, mut place) = ([0; LIMBS], 0);
    while place < big_endian.len() {
        limbs[place / 8] |= (big_endian[big_endian.len() - 1 - place] as u64) << (place % 8 * 8);
        place += 1;
    }
    assert!(limbs[LIMBS - 1] == 0, "the top limb is free for carries");
    limbs
}

const fn bytes(limbs: Limbs) -> [u8; BYTES] {
    let (mut bytes, mut place) = ([0; BYTES], 0);
    while place < BYTES {
        bytes[place] = (limbs[place / 8] >> (place % 8 * 8)) as u8;
        place += 1;
    }
    bytes
}
