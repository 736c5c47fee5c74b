//! Making secret keys, and the requests that they refuse.

use crate::curves::random_bytes;
use crate::keys::{vault, MASTER_KEY};
use fastrand::Rng;
use tinkey_abi::operation::{DECRYPT, ECDSA_SIGN, ENCRYPT, GENERATE, IMPORT, MAC, UNWRAP, WRAP};
use tinkey_abi::{mac, max_output, mode, MAX_AAD, MAX_GCM_NONCE, MAX_TEXT, MAX_WRAPPED};
use tinkey_core::curve::Curve;
use tinkey_core::key::WrappedKey;
use tinkey_core::secret::Secret;
use tinkey_core::{Error, Request};
use tinkey_engine::Engine;
use tinkey_oracle::master::open;
use tinkey_oracle::secret::{algorithm, every_operation, input, public_part};

pub fn engine() -> Engine {
    Engine::new(&MASTER_KEY, vault()).unwrap()
}

pub fn perform(
    engine: &Engine,
    operation: u32,
    key: &[u8],
    input: &[u8],
) -> Result<Vec<u8>, Error> {
    let mut output = vec![0; max_output(operation, input.len())];
    let len = engine.perform(&Request::parse(operation, key, input)?, &mut output, None)?;
    output.truncate(len);
    Ok(output)
}

pub fn import(secret: Secret, key: &[u8]) -> Vec<u8> {
    perform(&engine(), IMPORT, &[algorithm(secret)], key).unwrap()
}

/// The bytes of a wrapped key, once its padding and its public part have been checked.
fn opened(secret: Secret, wrapped: &[u8], len: usize) -> Vec<u8> {
    let mut key = open(&MASTER_KEY, wrapped);
    assert_eq!(key.split_off(len), vec![0; len.next_multiple_of(64) - len]);
    let (number, public) = WrappedKey::parse(wrapped).unwrap().public.encoding();
    assert_eq!((number as u8, public), (algorithm(secret), &public_part(secret, &key)[..]));
    key
}

const SIZES: [(Secret, usize); 9] = [
    (Secret::Aes128, 16),
    (Secret::Aes256, 32),
    (Secret::Hmac, 1),
    (Secret::Hmac, 32),
    (Secret::Hmac, 64),
    (Secret::Hmac, 65),
    (Secret::Hmac, 128),
    (Secret::Hmac, 129),
    (Secret::Hmac, 1024),
];

#[test]
fn an_imported_key_is_kept_whole_under_its_identifier() {
    let (mut rng, engine) = (Rng::with_seed(60), engine());
    for (secret, len) in SIZES {
        let key = random_bytes(&mut rng, len);
        assert_eq!(opened(secret, &import(secret, &key), len), key);

        let mut claim = [vec![algorithm(secret)], public_part(secret, &key)].concat();
        assert!(perform(&engine, IMPORT, &claim, &key).is_ok());
        *claim.last_mut().unwrap() ^= 1;
        assert_eq!(perform(&engine, IMPORT, &claim, &key), Err(Error::InconsistentKey));
    }
}

#[test]
fn every_bit_of_a_generated_key_varies() {
    let engine = engine();
    for (secret, len) in SIZES {
        let size = (8 * len as u16).to_le_bytes();
        let size = if len == secret.usual_len() { &[] } else { &size[..] };
        let generate = |_| perform(&engine, GENERATE, &[algorithm(secret)], size).unwrap();
        let keys: Vec<_> = (0..64).map(generate).map(|key| opened(secret, &key, len)).collect();
        for at in 0..len {
            let changed = keys.iter().fold(0, |bits, key| bits | (key[at] ^ keys[0][at]));
            assert_eq!(changed, 0xff, "{secret:?} of {len} bytes, at {at}");
        }
        assert!(len < 128 || keys[0][..64] != keys[0][64..128]);
    }
}

#[test]
fn a_key_of_another_length_is_refused() {
    let engine = engine();
    let (aes128, aes256, hmac) = (Secret::Aes128, Secret::Aes256, Secret::Hmac);
    for (secret, len) in [(aes128, 15), (aes128, 32), (aes256, 24), (hmac, 0), (hmac, 1025)] {
        let (key, bits) = ([algorithm(secret)], (8 * len as u16).to_le_bytes());
        assert_eq!(perform(&engine, IMPORT, &key, &vec![1; len]), Err(Error::Unsupported));
        assert_eq!(perform(&engine, GENERATE, &key, &bits), Err(Error::Unsupported));
    }
    assert_eq!(perform(&engine, GENERATE, &[algorithm(hmac)], &[255, 0]), Err(Error::Unsupported));
}

#[test]
fn a_key_does_only_what_its_type_can() {
    let (engine, text) = (engine(), [7; 32]);
    let [aes, hmac] = [Secret::Aes256, Secret::Hmac].map(|secret| import(secret, &text));
    let on_a_curve = crate::curves::import(Curve::P256, &[9], &[]).unwrap();
    for (secret, others) in
        [(Secret::Aes256, [&hmac, &on_a_curve]), (Secret::Hmac, [&aes, &on_a_curve])]
    {
        for case in every_operation(secret, &text, &text) {
            for key in others {
                let answer = perform(&engine, case.operation, key, &case.input);
                assert_eq!(answer, Err(Error::WrongKeyType));
            }
        }
    }
    assert_eq!(perform(&engine, ECDSA_SIGN, &aes, &text), Err(Error::WrongKeyType));
}

#[test]
fn an_arena_refuses_every_use() {
    for secret in Secret::ALL {
        let key = vec![3; secret.usual_len()];
        let wrapped = import(secret, &key);
        for case in every_operation(secret, &key, &[7; 32]) {
            let request = Request::parse(case.operation, &wrapped, &case.input).unwrap();
            assert_eq!(engine().perform_as_arena(&request, &mut [0; 99]), Err(Error::ArenaCurve));
        }
        assert!(Error::ArenaCurve.to_string().contains(secret.descriptor().title));
    }
}

#[test]
fn an_input_of_a_wrong_shape_is_refused() {
    use Error::{InputOutOfRange as Range, Malformed, Unsupported};
    let (key, [nonce, aad]) =
        (import(Secret::Aes128, &[1; 16]), [MAX_GCM_NONCE, MAX_AAD].map(|n| n as u32));
    let state = mac::STATE_LEN;
    // Each has the length of what follows its header.
    let cases: [(u32, &[u32], usize, Error); 27] = [
        (ENCRYPT, &[mode::ECB, 0, 0], 3, Malformed),
        (ENCRYPT, &[0, 0, 0, 0], 16, Unsupported),
        (ENCRYPT, &[mode::ECB, 0, 0, 0], 17, Range),
        (ENCRYPT, &[mode::ECB, 16, 0, 0], 32, Range),
        (ENCRYPT, &[mode::ECB, 0, 0, 0], MAX_TEXT + 32, Range),
        (ENCRYPT, &[mode::CBC, 15, 0, 0], 31, Range),
        (ENCRYPT, &[mode::CBC, 16, 16, 0], 48, Malformed),
        (ENCRYPT, &[mode::CTR, 16, 0, 16], 32, Malformed),
        (ENCRYPT, &[mode::CTR, u32::MAX, 0, 0], 32, Malformed),
        (ENCRYPT, &[mode::GCM, 0, 0, 16], 32, Range),
        (ENCRYPT, &[mode::GCM, nonce + 1, 0, 16], 2000, Range),
        (ENCRYPT, &[mode::GCM, 12, aad + 1, 16], MAX_AAD + 13, Range),
        (ENCRYPT, &[mode::GCM, 12, 0, 16], MAX_TEXT + 13, Range),
        (ENCRYPT, &[mode::GCM, 12, 1025, 4], 12 + 1025, Range),
        (DECRYPT, &[mode::GCM, 12, 24, 4], 12 + 1025 + 4, Range),
        (DECRYPT, &[mode::GCM, 12, 0, 0], 32, Range),
        (DECRYPT, &[mode::GCM, 12, 0, 17], 32, Range),
        (DECRYPT, &[mode::GCM, 12, 0, 16], 27, Range),
        (MAC, &[0, 0], 1, Unsupported),
        (MAC, &[mac::CMAC, 4], 1, Malformed),
        (MAC, &[mac::CMAC, mac::UNFINISHED], 64, Range),
        (MAC, &[mac::CMAC, mac::AFTER_STATE], state - 1, Malformed),
        (MAC, &[mac::CMAC, mac::AFTER_STATE], state, Range),
        (WRAP, &[8], 8 + 8, Range),
        (WRAP, &[4], 4, Range),
        (WRAP, &[4], 4 + MAX_WRAPPED + 1, Range),
        (UNWRAP, &[4], 4 + 17, Range),
    ];
    for (operation, header, len, error) in cases {
        let input = input(header, &[&vec![0; len]]);
        assert_eq!(Request::parse(operation, &key, &input).err(), Some(error), "{header:?}, {len}");
    }
}

#[test]
fn every_output_buffer_that_is_too_small_is_refused() {
    let engine = engine();
    for secret in Secret::ALL {
        let key = vec![3; secret.usual_len()];
        let wrapped = import(secret, &key);
        for case in every_operation(secret, &key, &[7; 48]) {
            let request = Request::parse(case.operation, &wrapped, &case.input).unwrap();
            let with = |room| engine.perform(&request, &mut vec![0; room], None);
            assert_eq!(with(case.answer.len()), Ok(case.answer.len()));
            (0..case.answer.len())
                .for_each(|room| assert_eq!(with(room), Err(Error::OutputTooSmall)));
        }
    }
}

#[test]
fn a_request_without_its_message_parses_for_every_key_that_can_do_it() {
    let [aes, hmac] = [Secret::Aes256, Secret::Hmac].map(|secret| import(secret, &[5; 32]));
    let refusals = |key| [ENCRYPT, DECRYPT, MAC].map(|op| Request::without_message(op, key).err());
    assert_eq!(refusals(&aes), [None; 3]);
    assert_eq!(refusals(&hmac), [Some(Error::WrongKeyType), Some(Error::WrongKeyType), None]);
}

#[test]
fn a_text_that_comes_apart_must_follow_a_whole_head() {
    let key = import(Secret::Aes128, &[3; 16]);
    let head = [mode::ECB, 0, 0, 0, 0].map(u32::to_le_bytes);
    let refusal = |operation, head_len, text_len| {
        let (head, text) = (&head.as_flattened()[..head_len], &[0; 32][..text_len]);
        Request::parse_cipher(operation, &key, head, text).err()
    };
    assert_eq!([refusal(ENCRYPT, 16, 32), refusal(DECRYPT, 16, 0)], [None; 2]);
    assert_eq!(refusal(ENCRYPT, 16, 31), Some(Error::InputOutOfRange));
    let misshapen = [refusal(ENCRYPT, 12, 32), refusal(ENCRYPT, 20, 32), refusal(MAC, 8, 32)];
    assert_eq!(misshapen, [Some(Error::Malformed); 3]);
}

/// A panic here would be one in the kernel, and a fault would mean a step that breaks its rules.
#[test]
fn a_spoiled_input_gets_an_answer_or_a_refusal() {
    use Error::{InputOutOfRange, Malformed, NotAuthentic, Unsupported, WrongKeyType};
    let (mut rng, engine, mut answers) = (Rng::with_seed(69), engine(), 0);
    for secret in Secret::ALL {
        let key = vec![3; secret.usual_len()];
        let (wrapped, cases) = (import(secret, &key), every_operation(secret, &key, &[7; 160]));
        for _ in 0..5000 * crate::scale() {
            let mut input = cases[rng.usize(..cases.len())].input.clone();
            let number = [rng.u32(..6), rng.u32(..200), !rng.u32(..20)][rng.usize(..3)];
            input[4 * rng.usize(..4)..][..4].copy_from_slice(&number.to_le_bytes());
            input.resize([input.len(), rng.usize(..300), rng.usize(..5000)][rng.usize(..3)], 1);
            let answer = perform(&engine, rng.u32(ENCRYPT..=UNWRAP), &wrapped, &input);
            let refusals = [InputOutOfRange, Malformed, NotAuthentic, Unsupported, WrongKeyType];
            assert!(
                answer.as_ref().err().is_none_or(|error| refusals.contains(error)),
                "{input:?}"
            );
            answers += usize::from(answer.is_ok());
        }
    }
    assert!(answers > 500, "only {answers} inputs got past the parser");
}
