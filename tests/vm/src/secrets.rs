//! What must never be in RAM. It is computed here from the formats' descriptions, with OpenSSL and
//! RustCrypto, and with none of tinkey's code.

use crate::runs::Run;
use aes::cipher::{BlockCipherEncrypt, KeyInit};
use aes::Aes256;
use openssl::bn::{BigNum, BigNumRef};
use openssl::pkey::Private;
use openssl::rsa::Rsa;
use std::collections::BTreeMap;
use std::iter::Sum;
use std::ops::Add;
use tinkey_oracle::lattice::{Polynomial, Ring};

/// The labels of subkeys.
pub(crate) const WRAP: u8 = 2;
pub(crate) const SEAL: u8 = 4;
pub(crate) const GENERATE: u8 = 6;
pub(crate) const NONCE: u8 = 8;

/// Named byte strings, and named runs of coefficients. `+` joins two lists.
#[derive(Clone, Debug, Default)]
pub struct Secrets {
    strings: Vec<(String, Vec<u8>)>,
    pub(crate) runs: Vec<(String, Vec<Run>)>,
}

impl Secrets {
    /// One secret.
    pub fn of(name: &str, bytes: &[u8]) -> Self {
        Self { strings: vec![(name.into(), bytes.into())], runs: Vec::new() }
    }

    /// A secret vector, without the runs that a `public` one has in the same places.
    pub(crate) fn polynomials(
        name: &str,
        ring: Ring,
        vector: &[Polynomial],
        public: &[Polynomial],
    ) -> Self {
        let public = if public.is_empty() { Vec::new() } else { Run::all_of(ring, public) };
        let runs = Run::all_of(ring, vector).into_iter().enumerate();
        let runs = runs.filter(|(index, run)| run.is_rare() && public.get(*index) != Some(run));
        Self { strings: Vec::new(), runs: vec![(name.into(), runs.map(|(_, run)| run).collect())] }
    }

    /// For each name, one piece of a string or each form of one run. A control plants these.
    pub fn samples(&self) -> Vec<(&str, Vec<u8>)> {
        let pieces = self.iter().map(|(name, bytes)| (name, vec![bytes[..8].to_vec()]));
        let runs = self.runs.iter().map(|(name, runs)| (&name[..], runs[0].forms()));
        let by_name: BTreeMap<_, _> = pieces.chain(runs).collect();
        by_name
            .into_iter()
            .flat_map(|(name, forms)| forms.into_iter().map(move |form| (name, form)))
            .collect()
    }

    /// The names and the bytes of the strings.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.strings.iter().map(|(name, bytes)| (&name[..], &bytes[..]))
    }

    /// The same secrets, with the name of their key before each name.
    pub fn of_key(&self, key: &str) -> Self {
        let mut secrets = self.clone();
        let strings = secrets.strings.iter_mut().map(|(name, _)| name);
        for name in strings.chain(secrets.runs.iter_mut().map(|(name, _)| name)) {
            *name = format!("{key} {name}");
        }
        secrets
    }

    /// The words of DR0 to DR3.
    pub fn debug_registers(words: [u64; 4]) -> Self {
        Self::of("debug registers", words.map(u64::to_le_bytes).as_flattened())
    }

    /// An AES key, and the round keys that follow from it.
    pub(crate) fn aes(name: &str, key: &[u8]) -> Self {
        Self::of(name, key) + Self::of(&format!("{name}: round keys"), &schedule(key)[key.len()..])
    }

    /// The keys that AES-256-GCM-SIV derives for a nonce (RFC 8452, section 4).
    pub(crate) fn gcm_siv(name: &str, key: &[u8; 32], nonce: &[u8]) -> Self {
        let half = |i: u32| encrypt(key, &[&i.to_le_bytes(), nonce].concat())[..8].to_vec();
        let keys: Vec<_> = (0..6).flat_map(half).collect();
        Self::of(&format!("{name}: authentication key"), &keys[..16])
            + Self::aes(&format!("{name}: encryption key"), &keys[16..])
    }

    /// The private numbers of an RSA key, and Montgomery's constants for its primes. Like all
    /// numbers here, they are big-endian.
    pub(crate) fn rsa(key: &Rsa<Private>) -> Self {
        let numbers = [key.p(), key.q(), Some(key.d()), key.dmp1(), key.dmq1(), key.iqmp()];
        let named = ["p", "q", "d", "dp", "dq", "qinv"].into_iter().zip(numbers);
        let mut secrets: Self = named.map(|(name, n)| Self::of(name, &n.unwrap().to_vec())).sum();
        for (name, prime) in primes(key) {
            // R mod p is R minus a small multiple of p, so this finds the negated prime too.
            let one = &radix(key) % prime;
            secrets = secrets
                + residue(&format!("R mod {name}"), &one, prime)
                + residue(&format!("R^2 mod {name}"), &(&(&one * &one) % prime), prime)
                + Self::of(&format!("-1/{name} mod 2^64"), &negated_inverse(prime).to_be_bytes());
        }
        secrets
    }

    /// The input and the result of a private operation, mod each prime, in both forms, and the
    /// powers of the input that fill the window table.
    pub(crate) fn rsa_operation(key: &Rsa<Private>, input: &[u8], result: &[u8]) -> Self {
        let mut secrets = Self::default();
        for (value, bytes) in [("input", input), ("result", result)] {
            let number = BigNum::from_slice(bytes).unwrap();
            for (name, prime) in primes(key) {
                let montgomery = &(&number * &radix(key)) % prime;
                secrets = secrets
                    + residue(&format!("{value} mod {name}"), &(&number % prime), prime)
                    + residue(&format!("{value} * R mod {name}"), &montgomery, prime);
            }
        }
        let input = BigNum::from_slice(input).unwrap();
        for (name, prime) in primes(key) {
            let mut entry = &(&input * &radix(key)) % prime;
            for _ in 2..32 {
                entry = &(&entry * &input) % prime;
                secrets = secrets + residue(&format!("window table mod {name}"), &entry, prime);
            }
        }
        secrets
    }
}

impl Add for Secrets {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        self.strings.extend(other.strings);
        self.runs.extend(other.runs);
        self
    }
}

impl Sum for Secrets {
    fn sum<I: Iterator<Item = Self>>(lists: I) -> Self {
        lists.fold(Self::default(), Add::add)
    }
}

pub(crate) fn primes(key: &Rsa<Private>) -> [(&'static str, &BigNumRef); 2] {
    [("p", key.p().unwrap()), ("q", key.q().unwrap())]
}

/// Montgomery's R for the primes.
pub(crate) fn radix(key: &Rsa<Private>) -> BigNum {
    &BigNum::from_u32(1).unwrap() << ((key.n().num_bits() + 1023) / 1024 * 512)
}

/// A residue, and what it is before its last subtraction.
pub(crate) fn residue(name: &str, value: &BigNum, prime: &BigNumRef) -> Secrets {
    // R mod p + p can be R itself, which is no secret.
    let unreduced = (value + prime).to_vec();
    let public = unreduced.ends_with(&[0; 8]);
    Secrets::of(name, &value.to_vec())
        + if public { Secrets::default() } else { Secrets::of(name, &unreduced) }
}

fn negated_inverse(prime: &BigNumRef) -> u64 {
    let low = u64::from_be_bytes(*prime.to_vec().last_chunk().unwrap());
    let newton = |x: u64, _| x.wrapping_mul(2u64.wrapping_sub(low.wrapping_mul(x)));
    (0..6).fold(1, newton).wrapping_neg()
}

/// One block of AES-256.
pub(crate) fn encrypt(key: &[u8; 32], block: &[u8]) -> [u8; 16] {
    let mut block = block.try_into().unwrap();
    Aes256::new(key.into()).encrypt_block(&mut block);
    block.into()
}

pub(crate) fn subkey(master_key: &[u8; 32], label: u8, context: &[u8; 15]) -> [u8; 32] {
    let half = |label| encrypt(master_key, &[&[label], &context[..]].concat());
    [half(label), half(label + 1)].as_flattened().try_into().unwrap()
}

/// All round keys of AES-128 or AES-256 (FIPS 197, section 5.2).
pub(crate) fn schedule(key: &[u8]) -> Vec<u8> {
    let mut words: Vec<[u8; 4]> = key.as_chunks().0.into();
    let (length, mut constant) = (words.len(), 1);
    for i in length..4 * (length + 7) {
        let mut word = words[i - 1];
        if i % length == 0 {
            word.rotate_left(1);
            word = word.map(substitute);
            word[0] ^= constant;
            constant = multiply(constant, 2);
        } else if i % length == 4 {
            word = word.map(substitute);
        }
        words.push(std::array::from_fn(|byte| word[byte] ^ words[i - length][byte]));
    }
    words.into_flattened()
}

fn substitute(byte: u8) -> u8 {
    let inverse = (1..=255).find(|&other| multiply(byte, other) == 1).unwrap_or(0);
    (0..5).fold(0x63, |sum, bits| sum ^ inverse.rotate_left(bits))
}

pub(crate) fn multiply(a: u8, b: u8) -> u8 {
    (0..8).rev().fold(0, |sum: u8, bit| (sum << 1) ^ ((sum >> 7) * 0x1b) ^ ((b >> bit & 1) * a))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hex(text: &str) -> Vec<u8> {
        BigNum::from_hex_str(text).unwrap().to_vec()
    }

    #[test]
    fn schedules_end_as_in_fips_197() {
        let key: Vec<u8> = (0..32).collect();
        assert_eq!(schedule(&key[..16])[160..], hex("13111d7fe3944a17f307a78b4d2b30c5"));
        assert_eq!(schedule(&key)[224..], hex("24fc79ccbf0979e9371ac23c6d68de36"));
    }

    #[test]
    fn message_keys_are_those_of_rfc_8452() {
        let (mut key, mut nonce) = ([0; 32], [0; 12]);
        (key[0], nonce[0]) = (1, 3);
        let keys = Secrets::gcm_siv("", &key, &nonce).strings;
        assert_eq!(keys[0].1, hex("b5d3c529dfafac43136d2d11be284d7f"));
        assert_eq!(
            keys[1].1,
            hex("b914f4742be9e1d7a2f84addbf96dec3456e3c6c05ecc157cdbf0700fedad222")
        );
    }
}
