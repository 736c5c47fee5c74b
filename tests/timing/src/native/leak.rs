//! The leak that is planted beside the assembly.

use crate::clock;
use std::hint::black_box;

/// The widest number, in limbs.
const MOST_LIMBS: usize = 64;

/// Times a subtraction of `width` bytes for each four bits of `secret` that are not all zero.
///
/// That is how code leaks that skips a zero window, or reduces only when it has to. It costs far less
/// than the product that such a window stands for.
pub fn time(secret: &[u8], width: usize) -> i64 {
    let (mut number, modulus) = ([0u64; MOST_LIMBS], [u64::MAX / 3; MOST_LIMBS]);
    let number = &mut number[..width.div_ceil(8)];
    let work = || {
        for window in black_box(secret).iter().flat_map(|byte| [byte & 15, byte >> 4]) {
            if window != 0 {
                subtract(black_box(&mut *number), black_box(&modulus));
            }
        }
    };
    clock::time(work).0
}

fn subtract(number: &mut [u64], other: &[u64]) {
    let mut borrow = false;
    for (limb, &other) in number.iter_mut().zip(other) {
        (*limb, borrow) = limb.borrowing_sub(other, borrow);
    }
}
