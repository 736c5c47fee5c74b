//! AES's modes and HMAC, against their standards' examples and against OpenSSL.

use crate::curves::random_bytes;
use crate::keys::{vault, MASTER_KEY};
use crate::scale;
use crate::secret_keys::{engine, import, perform};
use fastrand::Rng;
use tinkey_abi::mac::{AFTER_STATE, PART_UNIT, STATE_LEN, UNFINISHED};
use tinkey_abi::operation::{ENCRYPT, MAC, UNWRAP, WRAP};
use tinkey_abi::{mac, mode, MAX_AAD, MAX_TEXT, MAX_WRAPPED};
use tinkey_core::secret::Secret;
use tinkey_core::task::{Code, TAG_LENGTHS};
use tinkey_core::Error;
use tinkey_engine::Engine;
use tinkey_oracle::secret::{self as oracle, input, Case, WRAP_IVS};
use tinkey_registers::step::MAX_AES_BLOCKS;
use tinkey_registers::Features;

const AES: [Secret; 2] = [Secret::Aes128, Secret::Aes256];

/// An engine for each CPU path that runs here. The leak checker's suite tries the others' answers.
fn engines() -> Vec<Engine> {
    let paths = Features::ALL.into_iter().filter(|&path| path <= tinkey_engine::features());
    let engine = |path| Engine::with_limit(&MASTER_KEY, vault(), path).unwrap();
    paths
        .map(|path| Some(engine(path)).filter(|engine| engine.features() == path).unwrap())
        .collect()
}

/// Runs `count` times the cases that `cases` makes for a random key of each of `types`.
fn agree<const N: usize>(
    (seed, count): (u64, usize),
    types: &[Secret],
    cases: impl Fn(&mut Rng, &[u8]) -> [Case; N],
) {
    let (mut rng, engines) = (Rng::with_seed(seed), engines());
    for (round, secret) in types.repeat(count * scale()).into_iter().enumerate() {
        let len = match rng.bool() {
            true => rng.usize(secret.lengths()),
            false => {
                near(&mut rng, 64, 3).clamp(*secret.lengths().start(), *secret.lengths().end())
            }
        };
        let key = random_bytes(&mut rng, len);
        let wrapped = import(secret, &key);
        for Case { operation, input, answer } in cases(&mut rng, &key) {
            for engine in &engines {
                let is_right = perform(engine, operation, &wrapped, &input).as_ref() == Ok(&answer);
                assert!(is_right, "round {round}, operation {operation}, {:?}", engine.features());
            }
        }
    }
}

/// A length within 17 bytes of up to `most` times `unit`.
fn near(rng: &mut Rng, unit: usize, most: usize) -> usize {
    (unit * rng.usize(..=most) + rng.usize(..=34)).saturating_sub(17)
}

/// A text that ends near a boundary of blocks, of groups of them, or of steps.
fn text(rng: &mut Rng) -> Vec<u8> {
    let (unit, most) = [(16, 60), (16, 60), (2048, 9), (16 * MAX_AES_BLOCKS, 4)][rng.usize(..4)];
    let len = near(rng, unit, most);
    random_bytes(rng, len)
}

#[test]
fn gcm_agrees_with_openssl() {
    agree((61, 300), &AES, |rng, key| {
        let nonce_len = if rng.bool() { 12 } else { rng.usize(1..=128) };
        let parts = [random_bytes(rng, nonce_len), text(rng), text(rng)];
        let shortest = usize::from(parts[1].len() + parts[2].len() > 1024);
        oracle::gcm(
            key,
            parts.each_ref().map(|part| &part[..]),
            TAG_LENGTHS[rng.usize(shortest..7)],
        )
    });
}

#[test]
fn ecb_and_cbc_agree_with_openssl() {
    agree((62, 200), &AES, |rng, key| {
        let ((mode, iv_len), text) = ([(mode::ECB, 0), (mode::CBC, 16)][rng.usize(..2)], text(rng));
        oracle::cipher(key, mode, &random_bytes(rng, iv_len), &text[text.len() % 16..])
    });
}

#[test]
fn ctr_agrees_with_openssl_wherever_its_counter_carries() {
    agree((63, 200), &AES, |rng, key| {
        let (text, ones) = (text(rng), u128::MAX >> [0, 64, 96, 120][rng.usize(..4)]);
        let counter = (rng.u128(..) | ones).wrapping_sub(rng.u128(..=text.len() as u128 / 16));
        oracle::cipher(key, mode::CTR, &counter.to_be_bytes(), &text)
    });
}

#[test]
fn key_wrap_agrees_with_openssl() {
    agree((64, 150), &AES, |rng, key| {
        let len = [near(rng, 16, 2), near(rng, 64, 4), near(rng, MAX_WRAPPED, 1)][rng.usize(..3)];
        let (iv, len) = match (rng.usize(..2), len.clamp(1, MAX_WRAPPED)) {
            (0, len) => (WRAP_IVS[0], len.next_multiple_of(8).max(16)),
            (_, len) => (WRAP_IVS[1], len),
        };
        let iv = if rng.bool() { iv.to_vec() } else { random_bytes(rng, iv.len()) };
        oracle::key_wrap(key, &iv, &random_bytes(rng, len))
    });
}

#[test]
fn every_mac_agrees_with_openssl() {
    agree((65, 150), &AES, |rng, key| [oracle::mac(key, Code::Cmac, &text(rng))]);
    agree((66, 300), &[Secret::Hmac], |rng, key| {
        [1, 2, 3].map(|code| oracle::mac(key, Code::ALL[code], &text(rng)))
    });
}

#[test]
fn the_longest_inputs_agree_with_openssl() {
    let (key, engine) = ([9; 32], engine());
    let (wrapped, text) =
        (import(Secret::Aes256, &key), random_bytes(&mut Rng::with_seed(67), MAX_TEXT));
    for case in oracle::gcm(&key, [&text[..12], &text[..MAX_AAD], &text], 16) {
        assert!(perform(&engine, case.operation, &wrapped, &case.input) == Ok(case.answer));
    }
}

fn part(key: &[u8], code: Code, flags: u32, state: &[u8], data: &[u8]) -> Result<Vec<u8>, Error> {
    let flags = flags | if state.is_empty() { 0 } else { AFTER_STATE };
    perform(&engine(), MAC, key, &input(&[code.number(), flags], &[state, data]))
}

#[test]
fn a_message_in_parts_has_the_tag_of_the_whole() {
    let mut rng = Rng::with_seed(68);
    for secret in Secret::ALL.repeat(20 * scale()) {
        let len = rng.usize(secret.lengths());
        let (key, message) = (random_bytes(&mut rng, len), text(&mut rng));
        let wrapped = import(secret, &key);
        for code in oracle::codes(secret) {
            let (mut state, mut rest) = (Vec::new(), &message[..]);
            while let units @ 1.. = rng.usize(..=rest.len().saturating_sub(1) / PART_UNIT) {
                let data = rest.split_off(..units * PART_UNIT).unwrap();
                state = part(&wrapped, code, UNFINISHED, &state, data).unwrap();
                assert_eq!(state.len(), STATE_LEN);
            }
            assert_eq!(
                part(&wrapped, code, 0, &state, rest),
                Ok(oracle::mac(&key, code, &message).answer)
            );
        }
    }
}

#[test]
fn a_state_serves_only_unchanged_and_with_its_key_and_code() {
    let [key, other] = [1, 2].map(|byte| import(Secret::Hmac, &[byte; 32]));
    let [_, _, sha384, sha512] = Code::ALL;
    let state = part(&key, sha384, UNFINISHED, &[], &[0; PART_UNIT]).unwrap();
    assert_eq!(
        part(&key, sha384, 0, &state, &[]),
        Ok(oracle::mac(&[1; 32], sha384, &[0; PART_UNIT]).answer)
    );
    assert_eq!(part(&key, sha512, 0, &state, &[]), Err(Error::NotAuthentic));
    assert_eq!(part(&other, sha384, 0, &state, &[]), Err(Error::NotAuthentic));
    for at in 0..STATE_LEN {
        let mut changed = state.clone();
        changed[at] ^= 1;
        assert_eq!(part(&key, sha384, 0, &changed, &[]), Err(Error::NotAuthentic), "byte {at}");
    }
}

#[test]
fn a_changed_ciphertext_is_refused_and_nothing_is_written() {
    let (key, text, engine) = ([4; 16], [6; 40], engine());
    let wrapped = import(Secret::Aes128, &key);
    let cases = [
        (16, oracle::gcm(&key, [&text[..12], &text[..5], &text], 16)),
        (16, oracle::gcm(&key, [&text[..7], &[], &[]], 8)),
        (4, oracle::key_wrap(&key, WRAP_IVS[0], &text)),
        (4, oracle::key_wrap(&key, WRAP_IVS[1], &text[..3])),
        (4, oracle::key_wrap(&key, WRAP_IVS[1], &text[..21])),
    ];
    for (header_len, [_, back]) in cases {
        for bit in 8 * header_len..8 * back.input.len() {
            let (mut input, mut output) = (back.input.clone(), [0; 64]);
            input[bit / 8] ^= 1 << (bit % 8);
            let request = tinkey_core::Request::parse(back.operation, &wrapped, &input).unwrap();
            let answer = engine.perform(&request, &mut output, None);
            assert_eq!((answer, output), (Err(Error::NotAuthentic), [0; 64]), "bit {bit}");
        }
    }
}

/// The plain scheme wraps under any initial value, and so can make what the padded one must refuse.
#[test]
fn a_wrapped_key_with_a_wrong_length_or_wrong_padding_is_refused() {
    let (key, engine) = ([4; 32], engine());
    let wrapped = import(Secret::Aes256, &key);
    let unwrap = |claimed: u32, data: &[u8]| {
        let [forth, _] =
            oracle::key_wrap(&key, &[WRAP_IVS[1], &claimed.to_be_bytes()].concat(), data);
        perform(&engine, UNWRAP, &wrapped, &input(&[4], &[WRAP_IVS[1], &forth.answer]))
    };
    let data = [&[1; 67][..], &[0; 5]].concat();
    for claimed in (0..90).chain([u32::MAX]) {
        let key = data.get(..claimed as usize).filter(|key| key.len() >= 67);
        assert_eq!(unwrap(claimed, &data), key.map(<[u8]>::to_vec).ok_or(Error::NotAuthentic));
    }
    assert_eq!(unwrap(64, &[0; 72]), Err(Error::NotAuthentic));
}

#[test]
fn the_standards_examples_come_out() {
    const KEY_38A: &str = "2b7e151628aed2a6abf7158809cf4f3c";
    const LONG_KEY_38A: &str = "603deb1015ca71be2b73aef0857d77811f352c073b6108d72d9810a30914dff4";
    const TEXT_38A: &str = "6bc1bee22e409f96e93d7e117393172aae2d8a571e03ac9c9eb76fac45af8e51";
    const COUNTING: &str = "000102030405060708090a0b0c0d0e0f";
    const GCM_KEY: &str = "feffe9928665731c6d6a8f9467308308";
    const GCM_REST: &str = "feedfacedeadbeeffeedfacedeadbeefabaddad2\
        d9313225f88406e5a55909c5aff5269a86a7a9531534f7da2e4c303d8a318a72\
        1c3c0c95956809532fcf0e2449a6b525b16aedf5aa0de657ba637b39";
    let engines = engines();
    let check = |key: &str, operation, header: &[u32], parts: &[&str], answer: &str| {
        let key = hex::decode(key).unwrap();
        let is_hmac = operation == MAC && header[0] != mac::CMAC;
        let wrapped = import(if is_hmac { Secret::Hmac } else { AES[key.len() / 32] }, &key);
        let input = input(header, &[&hex::decode(parts.concat()).unwrap()]);
        for engine in &engines {
            let output = perform(engine, operation, &wrapped, &input).map(hex::encode);
            assert_eq!(output.as_deref(), Ok(answer), "{header:?}");
        }
    };

    // NIST SP 800-38A: F.1.1, F.2.5 and F.5.1.
    let answer = "3ad77bb40d7a3660a89ecaf32466ef97f5d3d58503b9699de785895a96fdbaaf";
    check(KEY_38A, ENCRYPT, &[mode::ECB, 0, 0, 0], &[TEXT_38A], answer);
    let answer = "f58c4c04d6e5f1ba779eabfb5f7bfbd69cfc4e967edb808d679f777bc6702c7d";
    check(LONG_KEY_38A, ENCRYPT, &[mode::CBC, 16, 0, 0], &[COUNTING, TEXT_38A], answer);
    let answer = "874d6191b620e3261bef6864990db6ce9806f66b7970fdff8617187bb9fffdff";
    let counter = "f0f1f2f3f4f5f6f7f8f9fafbfcfdfeff";
    check(KEY_38A, ENCRYPT, &[mode::CTR, 16, 0, 0], &[counter, TEXT_38A], answer);

    // "The Galois/Counter Mode of Operation": test cases 5 and 16.
    let answer = "61353b4c2806934a777ff51fa22a4755699b2a714fcdc6f83766e5f97b6c7423\
        73806900e49f24b22b097544d4896b424989b5e1ebac0f07c23f45983612d2e79e3b0785561be14aaca2fccb";
    check(GCM_KEY, ENCRYPT, &[mode::GCM, 8, 20, 16], &["cafebabefacedbad", GCM_REST], answer);
    let answer = "522dc1f099567d07f47f37a32a84427d643a8cdcbfe5c0c97598a2bd2555d1aa\
        8cb08e48590dbb3da7b08b1056828838c5f61e6393ba7a0abcc9f66276fc6ece0f4e1768cddf8853bb2d551b";
    let parts = ["cafebabefacedbaddecaf888", GCM_REST];
    check(&GCM_KEY.repeat(2), ENCRYPT, &[mode::GCM, 12, 20, 16], &parts, answer);

    // RFC 4493: examples 1 and 2.
    check(KEY_38A, MAC, &[mac::CMAC, 0], &[], "bb1d6929e95937287fa37d129b756746");
    check(KEY_38A, MAC, &[mac::CMAC, 0], &[&TEXT_38A[..32]], "070a16b46b4d4144f79bdd9dd04a287c");

    // RFC 3394: 4.1. The examples of RFC 5649 are all for AES-192.
    let parts = ["a6a6a6a6a6a6a6a6", "00112233445566778899aabbccddeeff"];
    check(COUNTING, WRAP, &[8], &parts, "1fa68b0a8112b447aef34bd8fb5a7b829d3e862371d2cfe5");

    // RFC 4231: test cases 2 and 6.
    let (key, message) = (&hex::encode("Jefe"), &hex::encode("what do ya want for nothing?"));
    let answer = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843";
    check(key, MAC, &[mac::HMAC_SHA256, 0], &[message], answer);
    let answer = "af45d2e376484031617f78d2b58a6b1b9c7ef464f5a01b47e42ec3736322445e\
        8e2240ca5e69e2c78b3239ecfab21649";
    check(key, MAC, &[mac::HMAC_SHA384, 0], &[message], answer);
    let message = &hex::encode("Test Using Larger Than Block-Size Key - Hash Key First");
    let answer = "80b24263c7c1a3ebb71493c1dd7be8b49b46d1f41b4aeec1121b013783f8f352\
        6b56d037e05f2598bd0fd2215d6a1e5295e64f73f63f0aec8b915a985d786598";
    check(&"aa".repeat(131), MAC, &[mac::HMAC_SHA512, 0], &[message], answer);
}
