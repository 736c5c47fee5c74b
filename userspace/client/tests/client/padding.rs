//! Blocks at and around the edges of each padding get the verdict of a plain model, or OpenSSL's.

use crate::support::{assert_fails, Pair};
use fastrand::Rng;
use openssl::rsa;
use openssl::sha::sha1;
use tinkey::{Error, Hash, Oaep, Padding, Scheme};

const SIZE: usize = 128;

/// Half of the time, sets one byte, often an early one, to a value that paddings give a meaning.
fn disturb(rng: &mut Rng, block: &mut [u8]) {
    if rng.bool() {
        let reach = [2, 12, block.len()][rng.usize(..3)];
        block[rng.usize(..reach)] = rng.u8(..4);
    }
}

fn check_decryption(
    pair: &Pair,
    padding: Padding,
    mut case: impl FnMut() -> (Vec<u8>, Option<Vec<u8>>),
) {
    let mut valid = 0;
    for _ in 0..2000 {
        let (block, expected) = case();
        let result = pair.hsm.decrypt(&pair.ours, &padding, &pair.encrypt_raw(&block));
        match expected {
            Some(message) => {
                assert_eq!(*result.unwrap(), message);
                valid += 1;
            }
            None => assert_fails!(result, Error::Decryption),
        }
    }
    assert!((200..1800).contains(&valid), "{valid} valid cases");
}

#[test]
fn pkcs1v15_decryption_follows_the_model() {
    let rng = &mut Rng::with_seed(4);
    check_decryption(&Pair::small(rng), Padding::Pkcs1v15, || {
        let mut block: Vec<_> = [0, 2].into_iter().chain((2..SIZE).map(|_| rng.u8(1..))).collect();
        let separator = [rng.usize(8..12), rng.usize(..SIZE), SIZE - 1, SIZE][rng.usize(..4)];
        block.iter_mut().skip(separator).take(1).for_each(|byte| *byte = 0);
        disturb(rng, &mut block);
        let expected = block.strip_prefix(&[0, 2]).and_then(|rest| {
            let filler = rest.iter().position(|&byte| byte == 0).filter(|&length| length >= 8)?;
            Some(rest[filler + 1..].to_vec())
        });
        (block, expected)
    });
}

#[test]
fn oaep_decryption_follows_openssl() {
    let mask = |seed: &[u8], bytes: &mut [u8]| {
        let stream = (0u32..).flat_map(|count| sha1(&[seed, &count.to_be_bytes()].concat()));
        bytes.iter_mut().zip(stream).for_each(|(byte, mask)| *byte ^= mask);
    };
    let rng = &mut Rng::with_seed(5);
    let pair = Pair::small(rng);
    check_decryption(&pair, Padding::Oaep(Oaep::new(Hash::Sha1)), || {
        let zeros = [0, rng.usize(..SIZE - 41), SIZE - 42, SIZE - 41][rng.usize(..4)];
        let start = [&[0][..], &[rng.u8(..); 20], &sha1(b""), &vec![0; zeros], &[1]].concat();
        let mut block: Vec<_> =
            start.into_iter().chain((0..).map(|_| rng.u8(..3))).take(SIZE).collect();
        disturb(rng, &mut block);
        let (seed, data) = block[1..].split_at_mut(20);
        disturb(rng, data);
        mask(seed, data);
        mask(data, seed);
        let (key, mut message) = (pair.theirs.rsa().unwrap(), [0; SIZE]);
        let length =
            key.private_decrypt(&pair.encrypt_raw(&block), &mut message, rsa::Padding::PKCS1_OAEP);
        (block, length.ok().map(|length| message[..length].to_vec()))
    });
}

#[test]
fn a_signature_whose_encoding_has_any_bit_changed_is_refused() {
    let pair = Pair::small(&mut Rng::with_seed(6));
    for scheme in [Scheme::Pkcs1v15(Hash::Sha256), Scheme::Pss(Hash::Sha256)] {
        let verify = |block: &[u8]| {
            let signature = pair.hsm.decrypt(&pair.ours, &Padding::None, block)?;
            pair.ours.public_key().verify(scheme, b"message", &signature)
        };
        let block = pair.encrypt_raw(&pair.hsm.sign(&pair.ours, scheme, b"message").unwrap());
        verify(&block).unwrap();
        for changed in crate::parsers::bit_flips(&block) {
            assert_fails!(verify(&changed), Error::BadSignature | Error::InputOutOfRange);
        }
    }
}
