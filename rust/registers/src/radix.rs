//! The constants of Montgomery arithmetic modulo each curve's order, which the compiler works out.

use crate::workspace::{TILE_BITS, TILE_BYTES};
use tinkey_core::curve::Curve;

const LIMBS: usize = TILE_BYTES / 8;

/// A number of one tile, little-endian.
type Limbs = [u64; LIMBS];

/// Powers of R = 2^512 modulo an order, each as the little-endian bytes of a tile.
#[derive(Clone, Copy)]
pub(crate) struct Radix {
    pub(crate) first: [u8; TILE_BYTES],
    pub(crate) second: [u8; TILE_BYTES],
}

/// R and R² modulo the order of `curve`.
pub(crate) fn of(curve: Curve) -> &'static Radix {
    static ALL: [Radix; Curve::ALL.len()] = {
        let zeros = Radix { first: [0; TILE_BYTES], second: [0; TILE_BYTES] };
        let (mut all, mut index) = ([zeros; Curve::ALL.len()], 0);
        while index < all.len() {
            let order = limbs(Curve::ALL[index].parameters().order);
            let first = times_radix(limbs(&[1]), &order);
            all[index] = Radix { first: bytes(first), second: bytes(times_radix(first, &order)) };
            index += 1;
        }
        all
    };
    &ALL[curve as usize]
}

/// `number R mod order`, by doubling, for a number below an order that is below R / 2.
const fn times_radix(mut number: Limbs, order: &Limbs) -> Limbs {
    let mut doublings = 0;
    while doublings < TILE_BITS {
        // Twice the number, and beside it that less the order.
        let (mut reduced, mut carry, mut borrow, mut limb) = ([0; LIMBS], 0, 0, 0);
        while limb < LIMBS {
            (number[limb], carry) = (number[limb] << 1 | carry, number[limb] >> 63);
            borrow += number[limb] as i128 - order[limb] as i128;
            (reduced[limb], borrow) = (borrow as u64, borrow >> 64);
            limb += 1;
        }
        if borrow == 0 {
            number = reduced;
        }
        doublings += 1;
    }
    number
}

const fn limbs(big_endian: &[u8]) -> Limbs {
    let (mut limbs, mut place) = ([0; LIMBS], 0);
    while place < big_endian.len() {
        limbs[place / 8] |= (big_endian[big_endian.len() - 1 - place] as u64) << (place % 8 * 8);
        place += 1;
    }
    assert!(limbs[LIMBS - 1] >> 63 == 0, "twice the number fits a tile");
    limbs
}

const fn bytes(limbs: Limbs) -> [u8; TILE_BYTES] {
    let (mut bytes, mut place) = ([0; TILE_BYTES], 0);
    while place < TILE_BYTES {
        bytes[place] = (limbs[place / 8] >> (place % 8 * 8)) as u8;
        place += 1;
    }
    bytes
}
