//! A test of the routines that need more than the baseline CPU, before they are trusted with a key.
//!
//! A CPU or an emulator may claim an instruction and get it wrong. The 256-bit VAES of QEMU 7.2 mixes
//! up its lanes, for example, which would use keystream twice. No such fault can pass here, because
//! the baseline routines seal what the others read, and unseal what they write.

use crate::aes::Aes;
use crate::group::Group;
use crate::layout::{Layout, Needs};
use crate::machine::Machine;
use crate::modulus::Modulus;
use crate::place::Sealed;
use crate::power::{power, two_powers};
use crate::sha2::{Hasher, Stretch};
use crate::step::{has_comb, has_ladder, MAX_TILES};
use crate::workspace::{TILE_BITS, TILE_BYTES};
use crate::{gcm, rsa};
use tinkey_core::curve::Curve;
use tinkey_core::descriptor::{Sha2, Shape};
use tinkey_core::task::{Gcm, BLOCK};
use tinkey_core::Error;

pub(crate) const LAYOUT: Layout = Layout::new(Needs { key_tiles: 0, ..rsa::NEEDS });

/// Only so many of an exponent's top bits are used, which keeps the test short.
const EXPONENT_BITS: usize = 16;

/// For each width in tiles, the XOR of the limbs of `base^exponent mod n`. These are the widths that
/// IFMA has routines for, and one that only VAES has.
const POWERS: [(usize, u64); 4] = [
    (2, 0x1629_4b87_dbb1_61b7),
    (3, 0xe7ab_90bb_2e8c_3795),
    (4, 0x334c_f578_c1ab_5413),
    (6, 0x69eb_6f74_5beb_d31a),
];
/// The same for two powers at once, modulo the halves of a number of four tiles.
const TWO_POWERS: [u64; 2] = [0x1629_4b87_dbb1_61b7, 0xe5bc_b09d_7c37_5ee0];

/// The blocks of the test's text: enough for a group and what is left after one, at every width of register.
const TEXT_BLOCKS: usize = 41;
/// GCM's tag of the text, for each size of key. The key and the nonce are the start of the text.
const TAGS: [(usize, u128); 2] = [
    (128, 0xc001_e0f4_25c7_3f83_5b7b_88a7_5348_25f1),
    (256, 0xbcd6_2510_9e3e_ddbe_26db_3c29_da42_0fd2),
];
/// The start of the text's SHA-256.
const DIGEST: u128 = 0x7ce5_c990_aa76_b126_1148_2ac1_ebf4_aad9;

/// The seeds of the modulus, the exponent and the base.
const SEEDS: [u64; 3] = [0, 1, 2];

/// Limb `index` of the test's number with this seed. Every tile is odd, and has its top bit set.
fn limb(seed: u64, index: usize) -> u64 {
    let ends = [1, 0, 0, 0, 0, 0, 0, 1 << 63][index % 8];
    (64 * seed + index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) | ends
}

fn number<'m>(machine: &'m Machine<'_>, seed: u64, tiles: usize) -> Sealed<'m> {
    machine.load(tiles, |bytes| {
        for (index, bytes) in bytes.chunks_exact_mut(8).enumerate() {
            bytes.copy_from_slice(&limb(seed, index).to_le_bytes());
        }
    })
}

/// Fails with [`Error::Fault`] if an answer is wrong.
pub(crate) fn check(machine: &Machine<'_>) -> Result<(), Error> {
    check_powers(machine)?;
    check_text(machine)?;
    let groups = Curve::ALL.into_iter().map(|curve| Group { machine, curve });
    groups.filter(Group::takes_packs).try_for_each(check_multiples)
}

static TEXT: [u8; TEXT_BLOCKS * BLOCK] = {
    let (mut text, mut index) = ([0; TEXT_BLOCKS * BLOCK], 0);
    while index < text.len() {
        (text[index], index) = ((7 * index + 1) as u8, index + 1);
    }
    text
};

fn check_text(machine: &Machine<'_>) -> Result<(), Error> {
    let mut output = [0; (TEXT_BLOCKS + 1) * BLOCK];
    let expect = |output: &[u8], answer: u128| {
        output.ends_with(&answer.to_be_bytes()).then_some(()).ok_or(Error::Fault)
    };
    for (bits, tag) in TAGS {
        let aes = Aes { machine, key: machine.string(&TEXT), bits };
        let gcm = &Gcm { nonce: &TEXT[..12], aad: &[], tag_len: BLOCK };
        gcm::encrypt(&aes, gcm, &TEXT, &mut output)?;
        expect(&output, tag)?;
        // With AVX-512, decrypting takes other routines than encrypting.
        let mut text = [0; TEXT_BLOCKS * BLOCK];
        match gcm::decrypt(&aes, gcm, &output, &mut text) {
            Ok(_) if text == TEXT => {}
            Ok(_) | Err(Error::NotAuthentic) => return Err(Error::Fault),
            Err(error) => return Err(error),
        }
    }
    let digest = Hasher::new(machine, Sha2::Sha256).finish(Stretch {
        secret: None,
        skip: 0,
        parts: &[&TEXT],
    });
    // declassify: a digest of public bytes alone.
    machine.declassify_string(&digest, &mut output[..BLOCK])?;
    expect(&output[..BLOCK], DIGEST)
}

/// One less than the order takes the base point to its negative, which shares a coordinate with it.
fn check_multiples(group: Group<'_, '_>) -> Result<(), Error> {
    let (Group { machine, curve }, base) = (group, group.curve.parameters().base);
    let scalar = machine.subtract(&group.order(), &machine.number(1, &[1]));
    let shared = usize::from(curve.shape() == Shape::Edwards25519);
    let expect = |coordinate: &Sealed<'_>| {
        let difference = machine.subtract(coordinate, &machine.number(1, base[shared]));
        // declassify: a number that was computed from public ones alone.
        machine.declassify_is_zero(&difference)?.then_some(()).ok_or(Error::Fault)
    };
    if has_comb(curve) {
        expect(&group.multiple_of_base(&scalar, 2).piece(shared, 1))?;
    }
    if has_ladder(curve) {
        expect(&group.multiples::<1>(&scalar, base[0])[0])?;
    }
    Ok(())
}

fn check_powers(machine: &Machine<'_>) -> Result<(), Error> {
    for (tiles, answer) in POWERS {
        let [n, exponent, base] = SEEDS.map(|seed| number(machine, seed, tiles));
        let n = Modulus::new(machine, &n, tiles * TILE_BITS - 1);
        let base = n.residue(&base, &n.radix());
        expect(&n, &power(&n, &base, &exponent, tiles * TILE_BITS - EXPONENT_BITS), answer)?;
    }

    let [moduli, exponents, base] = SEEDS.map(|seed| number(machine, seed, 4));
    let halves = [0, 1].map(|half| moduli.piece(half, 2));
    let [p, q] = &halves.each_ref().map(|n| Modulus::new(machine, n, 2 * TILE_BITS - 1));
    let [base_p, base_q] = &[p, q].map(|n| n.residue(&base.piece(0, 2), &n.radix()));
    let skip = 2 * TILE_BITS - EXPONENT_BITS;
    let powers = two_powers([(p, base_p), (q, base_q)], &moduli, &exponents, skip);
    expect(p, &powers[0], TWO_POWERS[0]).and_then(|()| expect(q, &powers[1], TWO_POWERS[1]))
}

fn expect(n: &Modulus<'_, '_>, residue: &Sealed<'_>, answer: u64) -> Result<(), Error> {
    let (value, mut bytes) = (n.value(residue), [0; MAX_TILES * TILE_BYTES]);
    // declassify: a number that was computed from public ones alone.
    n.machine().declassify(&value, &value, &mut bytes)?;
    let fold = |sum: u64, byte: &u8| sum.rotate_left(8) ^ u64::from(*byte);
    (bytes.iter().fold(0, fold) == answer).then_some(()).ok_or(Error::Fault)
}

#[cfg(test)]
mod tests {
    use super::*;
    use num_bigint::BigUint;
    use openssl::symm::{encrypt_aead, Cipher};

    fn answer(tiles: usize, first_limb: [usize; 3]) -> u64 {
        let [n, exponent, base] = [0, 1, 2].map(|which| {
            let limbs =
                (first_limb[which]..).take(8 * tiles).map(|index| limb(SEEDS[which], index));
            limbs
                .enumerate()
                .map(|(index, limb)| BigUint::from(limb) << (64 * index))
                .sum::<BigUint>()
        });
        let power = base.modpow(&(exponent >> (tiles * TILE_BITS - EXPONENT_BITS)), &n);
        power.iter_u64_digits().fold(0, |sum, limb| sum ^ limb)
    }

    #[test]
    fn the_answers_come_from_independent_code() {
        assert_eq!(POWERS.map(|(tiles, _)| (tiles, answer(tiles, [0; 3]))), POWERS);
        assert_eq!([0, 16].map(|first| answer(2, [first, first, 0])), TWO_POWERS);

        let tags = [Cipher::aes_128_gcm(), Cipher::aes_256_gcm()].map(|cipher| {
            let (key, mut tag) = (&TEXT[..cipher.key_len()], [0; BLOCK]);
            encrypt_aead(cipher, key, Some(&TEXT[..12]), &[], &TEXT, &mut tag).unwrap();
            (8 * key.len(), u128::from_be_bytes(tag))
        });
        assert_eq!(tags, TAGS);
        assert!(openssl::sha::sha256(&TEXT).starts_with(&DIGEST.to_be_bytes()));
    }
}
