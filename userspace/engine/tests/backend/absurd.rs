//! Requests that parse, but make no sense. A panic here would be one in the kernel.

use crate::bench::awkward;
use crate::curves::{import, public_part, random_bytes};
use crate::keys::{vault, MASTER_KEY};
use crate::scale;
use fastrand::Rng;
use tinkey_abi::operation::{DERIVE, ECDSA_SIGN, EDDSA_SIGN, GENERATE, IMPORT};
use tinkey_abi::{MAX_INPUT, MAX_OUTPUT};
use tinkey_core::curve::Curve;
use tinkey_core::key::{Algorithm, Public};
use tinkey_core::rsa::{PublicKey, BITS, MAX_PUBLIC_LEN};
use tinkey_core::{Error, Request};
use tinkey_engine::Engine;

fn perform(operation: u32, key: &[u8], input: &[u8], room: usize) -> Result<usize, Error> {
    let request = Request::parse(operation, key, input)?;
    Engine::new(&MASTER_KEY, vault())?.perform(&request, &mut vec![0; room], None)
}

/// A little-endian number: zero, one, all ones, or limbs that force carries.
fn extreme(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = match rng.u8(..6) {
        0 => vec![],
        1 => vec![1],
        2 => vec![0xff; len],
        _ => awkward(rng, len.div_ceil(8)).to_bytes_le(),
    };
    bytes.resize(len, 0);
    bytes
}

/// On both sides of each size at which the layout changes, with the least and the largest exponent.
#[test]
fn rsa_keys_of_extreme_numbers_are_refused() {
    let mut rng = Rng::with_seed(20);
    let sizes = BITS.step_by(512).flat_map(|bits| [bits - 1, bits, bits + 1]);
    for bits in sizes.filter(|bits| BITS.contains(bits)) {
        for case in 0..8 * scale() {
            let mut n = extreme(&mut rng, bits.div_ceil(8));
            n[0] |= 3;
            n.reverse();
            n[0] = (n[0] | 0x80) >> (8 * n.len() - bits);
            let mut e = n.clone();
            *e.last_mut().unwrap() -= 2;
            let mut buffer = [0; MAX_PUBLIC_LEN];
            let e = if case % 8 < 2 { &e[..] } else { &[3] };
            let key = PublicKey::encode(&mut buffer, &n, e).unwrap();
            let (public, width) = match case % 2 {
                0 => (Public::RsaCrt(key), key.prime_width()),
                _ => (Public::RsaPlain(key), key.modulus_width()),
            };
            let parts = 0..public.private_len() / width;
            let private: Vec<_> = parts.flat_map(|_| extreme(&mut rng, width)).collect();
            let key = [&[public.encoding().0 as u8], key.as_bytes()].concat();
            let answer = perform(IMPORT, &key, &private, MAX_OUTPUT);
            assert_eq!(answer, Err(Error::InconsistentKey), "{bits} bits, case {case}");
        }
    }
}

#[test]
fn extreme_scalars_are_imported_or_refused() {
    let mut rng = Rng::with_seed(21);
    for curve in Curve::ALL.repeat(200 * scale()) {
        let len = rng.usize(1..=curve.private_len());
        let answer = import(curve, &extreme(&mut rng, len), &[]);
        assert!(matches!(answer, Ok(_) | Err(Error::InconsistentKey)), "{curve:?}: {answer:?}");
    }
}

#[test]
fn every_output_buffer_that_is_too_small_is_refused() {
    let longest = random_bytes(&mut Rng::with_seed(22), MAX_INPUT);
    for curve in Curve::ALL {
        let (key, algorithm) = (import(curve, &[9], &[]).unwrap(), [Algorithm::from(curve) as u8]);
        let requests: [(_, &[u8], &[u8]); 4] = [
            (GENERATE, &algorithm, &[]),
            (ECDSA_SIGN, &key, &longest),
            (EDDSA_SIGN, &key, &longest),
            (DERIVE, &key, public_part(&key)),
        ];
        for (operation, key, input) in requests {
            let len = match perform(operation, key, input, MAX_OUTPUT) {
                Err(Error::WrongKeyType) => continue,
                answer => answer.unwrap(),
            };
            assert_eq!(perform(operation, key, input, len), Ok(len));
            for room in 0..len {
                assert_eq!(perform(operation, key, input, room), Err(Error::OutputTooSmall));
            }
        }
    }
}

#[test]
fn a_request_changed_after_parsing_cannot_leave_the_workspace() {
    let engine = Engine::new(&MASTER_KEY, vault()).unwrap();
    for changed in [&[][..], &[1; 2048]] {
        let mut request =
            Request::parse(IMPORT, &[Algorithm::P256 as u8], &[1; Curve::P256.private_len()])
                .unwrap();
        if let Request::ImportOnCurve { private, .. } = &mut request {
            *private = changed;
        }
        assert_eq!(engine.perform(&request, &mut [0; MAX_OUTPUT], None), Err(Error::Malformed));
    }
}
