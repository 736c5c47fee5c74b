//! Long division by a public modulus, in plain Rust. Its time depends on the numbers.

use crate::step::MAX_TILES;
use crate::workspace::TILE_BYTES;

const MAX_LIMBS: usize = MAX_TILES * TILE_BYTES / 8;

/// Fills `output` with a little-endian number that is R² modulo the big-endian `modulus`, where R is 256
/// to the length of `output`. That length is a whole number of tiles, and no less than the modulus's.
/// The first byte of the modulus is not zero.
///
/// This is many times quicker than the sealed squarings of `Modulus::radix`.
pub(crate) fn radix_squared(modulus: &[u8], output: &mut [u8]) {
    let (mut divisor, mut rest) = ([0; MAX_LIMBS], [0; MAX_LIMBS]);
    let len = MAX_LIMBS.min(output.len() / 8);
    let (divisor, rest) = (&mut divisor[..len], &mut rest[..len]);

    // Any multiple of the modulus will do, so it is shifted until its top bit is that of the output.
    let shift = modulus.first().map_or(0, |byte| byte.leading_zeros());
    let mut bytes = modulus.iter().copied().chain(core::iter::repeat(0)).map(u128::from);
    let mut window = bytes.next().unwrap_or(0);
    for limb in divisor.iter_mut().rev() {
        window = bytes.by_ref().take(8).fold(window, |window, byte| window << 8 | byte);
        *limb = (window >> (8 - shift)) as u64;
    }

    // The rest begins as R less the divisor, and then moves up by one limb at a time.
    subtract_multiple(rest, divisor, 1, 0);
    let reciprocal = reciprocal(divisor.last().copied().unwrap_or(0));
    for _ in 0..len {
        let mut top = rest[len - 1];
        rest.copy_within(..len - 1, 1);
        rest[0] = 0;
        // This is never above the quotient, and at most a few below it.
        let estimate = top + ((u128::from(top) * u128::from(reciprocal)) >> 64) as u64;
        top = subtract_multiple(rest, divisor, estimate, top);
        while top > 0 || rest.iter().rev().ge(divisor.iter().rev()) {
            top = subtract_multiple(rest, divisor, 1, top);
        }
    }
    for (bytes, limb) in output.chunks_exact_mut(8).zip(rest) {
        bytes.copy_from_slice(&limb.to_le_bytes());
    }
}

/// `rest -= factor × divisor`, where `top` is one more limb of the rest. Returns what is left of that.
#[inline(always)]
fn subtract_multiple(rest: &mut [u64], divisor: &[u64], factor: u64, top: u64) -> u64 {
    let mut owed = 0;
    for (limb, &other) in rest.iter_mut().zip(divisor) {
        let product = u128::from(factor) * u128::from(other);
        let (partly, first) = limb.overflowing_sub(product as u64);
        let (wholly, second) = partly.overflowing_sub(owed);
        *limb = wholly;
        owed = ((product >> 64) as u64).wrapping_add(first.into()).wrapping_add(second.into());
    }
    top.wrapping_sub(owed)
}

/// 2^128 / (`limb` + 1) - 2^64, rounded down, for a limb with its top bit set. It goes bit by bit,
/// because the kernel cannot divide 128-bit numbers.
fn reciprocal(limb: u64) -> u64 {
    let (divisor, mut rest, mut quotient) = (u128::from(limb) + 1, u128::from(!limb), 0);
    for _ in 0..64 {
        (rest, quotient) = (rest << 1, quotient << 1);
        if rest >= divisor {
            (rest, quotient) = (rest - divisor, quotient | 1);
        }
    }
    quotient
}

#[cfg(test)]
mod tests {
    extern crate std;

    use super::*;
    use num_bigint::BigUint;
    use std::vec;

    #[test]
    fn the_result_is_the_square_of_the_radix() {
        let one = || BigUint::from(1u8);
        for bits in [1024usize, 1025, 1031, 2047, 2048, 3000, 4089, 4096] {
            let (least, mixed) =
                (one() << (bits - 1), BigUint::from(3u8).pow(4000) % (one() << bits));
            let top_limb_full = (one() << bits) - (one() << (bits - 64));
            for modulus in [&least + 1u8, &least * 2u8 - 1u8, top_limb_full + 1u8, least | mixed] {
                let mut output = vec![0; bits.div_ceil(8).next_multiple_of(TILE_BYTES)];
                radix_squared(&modulus.to_bytes_be(), &mut output);
                let expected = (one() << (16 * output.len())) % &modulus;
                assert_eq!(BigUint::from_bytes_le(&output) % &modulus, expected, "{modulus:x}");
            }
        }
    }
}
