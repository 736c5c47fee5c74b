//! The secrets of RSA as the routines for AVX-512 IFMA hold them.
//!
//! There a number is a row of *digits* of 52 bits, each in a word of 64. Its digits have δ bits more
//! than R has, and a power carries the extra factor 2^δ.
//!
//! RSA-2048 has the digits of two numbers in alternate words. That needs no secrets of its own: a
//! word is a whole piece to the scanner, so a digit is found whatever its neighbours are.

use crate::secrets::{primes, radix, residue};
use crate::Secrets;
use openssl::bn::{BigNum, BigNumRef};
use openssl::pkey::Private;
use openssl::rsa::Rsa;
use std::ops::Add;

const DIGIT_BITS: i32 = 52;
const WINDOW_BITS: i32 = 5;

/// The digits of a number, from the lowest up.
pub fn digits(number: &BigNumRef) -> Vec<u64> {
    let digit = |start: i32| {
        (0..DIGIT_BITS).map(|bit| u64::from(number.is_bit_set(start + bit)) << bit).sum()
    };
    (0..number.num_bits()).step_by(DIGIT_BITS as usize).map(digit).collect()
}

impl Secrets {
    /// The powers of `input` with the factor 2^δ, and the digits of those and of `numbers`.
    pub(crate) fn ifma(key: &Rsa<Private>, input: &[u8], numbers: Self) -> Self {
        let width = radix(key).num_bits() - 1;
        let spare_bits = (-width).rem_euclid(DIGIT_BITS);
        let powers = powers(key, &BigNum::from_slice(input).unwrap(), spare_bits);
        // A single product shifts its first factor up by δ bits, and does not reduce it.
        let shifted = in_digits(&numbers, " * 2^δ", spare_bits);
        in_digits(&numbers, "", 0) + shifted + in_digits(&powers, "", 0) + powers
    }
}

/// The entries of the window table, and the running power after each window of the exponent.
fn powers(key: &Rsa<Private>, input: &BigNum, spare_bits: i32) -> Secrets {
    let mut secrets = Secrets::default();
    for ((name, prime), exponent) in primes(key).into_iter().zip([key.dmp1(), key.dmq1()]) {
        let scaled = |power: &BigNum| &(&(power * &radix(key)) << spare_bits) % prime;
        let mut table = vec![BigNum::from_u32(1).unwrap()];
        for index in 1..1 << WINDOW_BITS {
            table.push(&(&table[index - 1] * input) % prime);
        }
        for entry in &table {
            secrets = secrets + residue(&format!("table * 2^δ mod {name}"), &scaled(entry), prime);
        }
        let (exponent, mut power) = (exponent.unwrap(), BigNum::from_u32(1).unwrap());
        for start in (0..exponent.num_bits()).step_by(WINDOW_BITS as usize).rev() {
            let mut window = 0;
            for bit in (start..start + WINDOW_BITS).rev() {
                window = 2 * window + usize::from(exponent.is_bit_set(bit));
                power = &(&power * &power) % prime;
            }
            power = &(&power * &table[window]) % prime;
            secrets = secrets + residue(&format!("power * 2^δ mod {name}"), &scaled(&power), prime);
        }
    }
    secrets
}

/// The digits of each number times `2^shift`. A digit that the number does not fill is left out,
/// because so short a value is in RAM by chance.
fn in_digits(numbers: &Secrets, suffix: &str, shift: i32) -> Secrets {
    let convert = |(name, bytes): (&str, &[u8])| {
        let all = digits(&(&BigNum::from_slice(bytes).unwrap() << shift));
        let full = all[..all.len() - 1].iter().skip(usize::from(shift > 0));
        let words: Vec<u8> = full.flat_map(|digit| digit.to_le_bytes()).collect();
        (!words.is_empty()).then(|| Secrets::of(&format!("{name}{suffix}, in digits"), &words))
    };
    numbers.iter().filter_map(convert).fold(Secrets::default(), Add::add)
}
