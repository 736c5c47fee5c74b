//! Secrets as the routines for AVX-512 IFMA hold them.
//!
//! There a number is a row of *digits* of 52 bits, each in a word of 64. Modulo 2^255 - 19, the
//! digits have 51 bits. Each digit is a secret of its own, so it is found whatever its neighbours
//! are. That matters, since a register may have the digits of several numbers.
//!
//! The digits of RSA's numbers have δ bits more than R has, and a power carries the extra factor 2^δ.

use crate::curves::reversed;
use crate::secrets::{primes, radix, residue};
use crate::Secrets;
use openssl::bn::BigNum;
use openssl::pkey::Private;
use openssl::rsa::Rsa;
use tinkey_core::curve::Curve;

const DIGIT_BITS: i32 = 52;
const WINDOW_BITS: i32 = 5;

impl Secrets {
    /// These big-endian numbers, and also their digits of 52 and of 51 bits.
    pub(crate) fn with_digits(self) -> Self {
        in_digits(&self, DIGIT_BITS, 0) + in_digits(&self, DIGIT_BITS - 1, 0) + self
    }

    /// The digits in which the ladder holds the x of a peer's `point`, and their name.
    ///
    /// That x is public, but nothing else cuts it into digits. So it can stand in for the secret
    /// coordinates beside it, which the host cannot predict.
    pub(crate) fn peer_in_digits(curve: Curve, point: &[u8]) -> (Self, &'static [&'static str]) {
        let number = |bytes| BigNum::from_slice(bytes).unwrap();
        let (x, bits, name): (_, _, &[_]) = match curve {
            Curve::P256 => {
                let prime = number(curve.parameters().field_size);
                let residue = &(&number(&point[1..33]) << (5 * DIGIT_BITS)) % &prime;
                (residue.to_vec(), DIGIT_BITS, &["peer, in 52-bit digits"])
            }
            Curve::X25519 => (reversed(point), DIGIT_BITS - 1, &["peer, in 51-bit digits"]),
            _ => return Default::default(),
        };
        (in_digits(&Self::of("peer", &x), bits, 0), name)
    }

    /// The powers of `input` with the factor 2^δ, and the digits of those and of `numbers`.
    pub(crate) fn ifma(key: &Rsa<Private>, input: &[u8], numbers: Self) -> Self {
        let width = radix(key).num_bits() - 1;
        let spare_bits = (-width).rem_euclid(DIGIT_BITS);
        let powers = powers(key, &BigNum::from_slice(input).unwrap(), spare_bits);
        // A single product shifts its first factor up by δ bits, and does not reduce it.
        let shifted = in_digits(&numbers, DIGIT_BITS, spare_bits);
        in_digits(&(numbers + powers.clone()), DIGIT_BITS, 0) + shifted + powers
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
fn in_digits(numbers: &Secrets, bits: i32, shift: i32) -> Secrets {
    let convert = |(name, bytes): (&str, &[u8])| {
        let factor = if shift > 0 { " * 2^δ" } else { "" };
        let name = format!("{name}{factor}, in {bits}-bit digits");
        let number = &BigNum::from_slice(bytes).unwrap() << shift;
        let digit = |index: i32| -> u64 {
            (0..bits).map(|bit| u64::from(number.is_bit_set(index * bits + bit)) << bit).sum()
        };
        let full = i32::from(shift > 0)..number.num_bits() / bits;
        full.map(|index| Secrets::of(&name, &digit(index).to_le_bytes())).sum::<Secrets>()
    };
    numbers.iter().map(convert).sum()
}

#[test]
fn a_lone_digit_of_either_width_is_found_though_it_is_no_piece_of_the_number() {
    use crate::Scanner;
    let number: u128 = 0x0f1e_2d3c_4b5a_6978_8796_a5b4_c3d2_e1f0;
    let secrets = Secrets::of("n", &number.to_be_bytes());
    for bits in [51, 52] {
        let word = ((number >> bits) as u64 % (1 << bits)).to_le_bytes();
        assert!(Scanner::new(secrets.clone()).scan(&word).is_empty());
        let findings = Scanner::new(secrets.clone().with_digits()).scan(&word);
        assert_eq!(findings, [(format!("n, in {bits}-bit digits"), vec![0])].into());
    }
}
