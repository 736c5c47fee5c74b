//! The RSA private operation, and its check.

use super::bytes::{fill, little_endian};
use super::modulus::{self, Modulus, Number, ZERO};
use super::row::Adx;
use crate::job::Output;
use crypto_bigint::Limb;
use subtle::ConstantTimeEq;
use tinkey_core::key::Public;
use tinkey_core::rsa::PublicKey;
use tinkey_core::Error;

/// Computes `input^d mod n`, checks it with the public key, and only then lets it out: one faulty
/// result in RAM would factor the modulus.
#[inline(never)]
pub(super) fn private(
    adx: Adx,
    public: &Public<'_>,
    private: &[Limb],
    input: &[u8],
    output: &mut Output,
) -> Result<usize, Error> {
    let (key, mut root) = (public.rsa()?, number(input));
    match public {
        Public::RsaCrt(_) => crt_root(adx, &mut root, private, key.bits()),
        Public::RsaPlain(_) => plain_root(adx, &mut root, private, &key),
        Public::Curve(_) | Public::Secret(_) | Public::Lattice(_) => {
            return Err(Error::WrongKeyType)
        }
    }
    // declassify: whether the result passed its check.
    if !is_root(adx, &root, input, &key) {
        return Err(Error::Fault);
    }
    // declassify: the result.
    fill(output[..input.len()].iter_mut().rev(), little_endian(&root));
    Ok(input.len())
}

/// Replaces `value` with its root, by Garner's formula: `m_q + q ((m_p - m_q) qinv mod p)`.
#[inline(never)]
fn crt_root(adx: Adx, value: &mut Number, private: &[Limb], bits: usize) {
    let len = private.len() / 5;
    let [p, q, dp, dq, qinv] = [0, 1, 2, 3, 4].map(|index| &private[index * len..][..len]);
    // Each prime is above n / R, as the other is below R.
    let floor = bits - 1 - 64 * len;
    let (mut root_q, mut root_p) = (ZERO, ZERO);

    with_modulus(adx, q, floor, |q| {
        q.residue_of_wide(&mut root_q, value);
        q.power(&mut root_q, dq);
        q.leave(&mut root_q);
    });
    with_modulus(adx, p, floor, |p| {
        p.residue_of_wide(&mut root_p, value);
        p.power(&mut root_p, dp);
        *value = root_q;
        p.enter(value);
        p.subtract(&mut root_p, value);
        p.multiply(&mut root_p, qinv);
    });
    modulus::multiply(adx, value, &root_p[..len], q);
    modulus::add(value, &root_q);
}

#[inline(never)]
fn plain_root(adx: Adx, value: &mut Number, d: &[Limb], key: &PublicKey<'_>) {
    with_public_modulus(adx, key, |n| {
        n.enter(value);
        n.power(value, d);
        n.leave(value);
    });
}

/// Whether `root` is below n, and its power is `input`.
#[inline(never)]
fn is_root(adx: Adx, root: &Number, input: &[u8], key: &PublicKey<'_>) -> bool {
    let mut power = *root;
    power[key.modulus_width() / Limb::BYTES..].fill(Limb::ZERO);
    let mut reduced = ZERO;
    with_public_modulus(adx, key, |n| {
        n.enter(&mut power);
        reduced = power;
        n.leave(&mut reduced);
        n.public_power(&mut power, key.exponent());
        n.leave(&mut power);
    });
    let equal = |a: &Number, b: &Number| Limb::slice_as_words(a).ct_eq(Limb::slice_as_words(b));
    // The input is read anew, so that a fault in the first copy cannot pass the check as well.
    (equal(&reduced, root) & equal(&power, &number(input))).into()
}

fn with_public_modulus(adx: Adx, key: &PublicKey<'_>, work: impl FnOnce(&mut Modulus<'_>)) {
    let limbs = key.modulus_width() / Limb::BYTES;
    with_modulus(adx, &number(key.modulus())[..limbs], key.bits() - 1, work);
}

/// This is not inlined, so that one modulus after another takes the same room on the stack.
#[inline(never)]
fn with_modulus(adx: Adx, m: &[Limb], floor: usize, work: impl FnOnce(&mut Modulus<'_>)) {
    let mut modulus = Modulus::new(adx, m);
    modulus.prepare(floor);
    work(&mut modulus);
}

fn number(big_endian: &[u8]) -> Number {
    let mut number = ZERO;
    for (limb, bytes) in number.iter_mut().zip(big_endian.rchunks(Limb::BYTES)) {
        limb.0 = bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
    }
    number
}
