//! ML-DSA and ML-KEM against RustCrypto, byte for byte, on each CPU path.

use crate::curves::random_bytes;
use crate::keys::{open, vault, MASTER_KEY};
use crate::secret_keys::{engine, perform};
use fastrand::Rng;
use ml_dsa::{Keypair, MlDsa44, MlDsa65, MlDsa87, MlDsaParams, SigningKey};
use ml_kem::{Decapsulate, DecapsulationKey, KeyExport, MlKem1024, MlKem768};
use tinkey_abi::operation::{DECAPSULATE, GENERATE, IMPORT, MLDSA_SIGN};
use tinkey_core::key::{Algorithm, WrappedKey};
use tinkey_core::lattice::Lattice;
use tinkey_core::{Backend, Error, Request, VaultId};
use tinkey_engine::Native;
use tinkey_registers::{
    workspace_size, Features, Host, LargeWorkspace, Registers, Slice, Workspace,
};

/// A host with chosen features, whose every fresh byte is the same. `before` sees each slice first.
struct Steady<F> {
    features: Features,
    fresh: u8,
    before: F,
}

impl<F: FnMut(&Slice<'_>)> Host for Steady<F> {
    fn vault(&self) -> VaultId {
        vault()
    }

    fn run(&mut self, slice: Slice<'_>) -> Result<(), Error> {
        (self.before)(&slice);
        Native::new(&MASTER_KEY, vault()).map(|native| native.run(&slice))
    }

    fn fill_fresh(&mut self, bytes: &mut [u8]) {
        bytes.fill(self.fresh);
    }

    fn next_count(&mut self) -> u64 {
        0
    }

    fn features(&self) -> Features {
        self.features
    }
}

impl<F: FnMut(&Slice<'_>)> Steady<F> {
    fn perform(&mut self, operation: u32, key: &[u8], input: &[u8]) -> Result<Vec<u8>, Error> {
        let (mut workspace, mut output) = (Box::<LargeWorkspace>::default(), vec![0; 1 << 13]);
        let request = Request::parse(operation, key, input)?;
        let len = Registers::new(self, &mut *workspace).perform(&request, &mut output)?;
        output.truncate(len);
        Ok(output)
    }
}

/// The sets of features that the routines for polynomials have forms for, as far as this CPU has them.
pub fn paths() -> impl Iterator<Item = Features> {
    [Features::Baseline, Features::Vaes, Features::Avx512].into_iter().filter(|&features| {
        let is_there = features <= tinkey_engine::features();
        if !is_there {
            let what = format_args!("ML-DSA and ML-KEM on the path {}", features.name());
            tinkey_oracle::skip(what, "this CPU lacks it; the leak checker emulates it");
        }
        is_there
    })
}

fn on(features: Features, fresh: u8) -> Steady<impl FnMut(&Slice<'_>)> {
    Steady { features, fresh, before: |_: &Slice<'_>| () }
}

pub fn algorithm(lattice: Lattice) -> [u8; 1] {
    [Algorithm::from(lattice) as u8]
}

pub fn public_part(wrapped: &[u8]) -> &[u8] {
    WrappedKey::parse(wrapped).unwrap().public.encoding().1
}

fn signs_as_rustcrypto<P: MlDsaParams>(lattice: Lattice) {
    let mut rng = Rng::with_seed(lattice as u64);
    for _ in 0..40 * crate::scale() {
        let (seed, message, fresh) =
            (random_bytes(&mut rng, 32), random_bytes(&mut rng, 9), rng.u8(..));
        let theirs = SigningKey::<P>::from_seed(seed[..].try_into().unwrap());
        let public = theirs.verifying_key().encode();
        let signature =
            theirs.expanded_key().sign_internal(&[&message], &[fresh; 32].into()).encode();
        for features in paths() {
            let key = on(features, 0).perform(IMPORT, &algorithm(lattice), &seed).unwrap();
            assert!(public_part(&key) == &public[..], "{features:?}: {seed:02x?}");
            let ours = on(features, fresh).perform(MLDSA_SIGN, &key, &mu(&public, &message));
            assert!(ours.unwrap() == signature[..], "{features:?}: {seed:02x?}");
        }
    }
}

fn mu(public: &[u8], message: &[u8]) -> [u8; 64] {
    let shake = |input: &[u8]| {
        let mut output = [0; 64];
        openssl::hash::hash_xof(openssl::hash::MessageDigest::shake_256(), input, &mut output)
            .unwrap();
        output
    };
    shake(&[&shake(public), message].concat())
}

#[test]
fn keys_and_signatures_are_rustcryptos() {
    signs_as_rustcrypto::<MlDsa44>(Lattice::MlDsa44);
    signs_as_rustcrypto::<MlDsa65>(Lattice::MlDsa65);
    signs_as_rustcrypto::<MlDsa87>(Lattice::MlDsa87);
}

/// About one key of ML-DSA-65 in 50 has a polynomial whose first stream is too short. About one of ML-KEM
/// in 12 has such an entry of its matrix, which the test below meets.
#[test]
fn a_key_whose_sampling_rejects_much_is_rustcryptos() {
    let mut counts = Vec::new();
    for seed in (0..=u8::MAX).map(|byte| [byte; 32]) {
        let public = SigningKey::<MlDsa65>::from_seed(&seed.into()).verifying_key().encode();
        for features in paths() {
            let mut slices = 0;
            let mut host = Steady { features, fresh: 0, before: |_: &Slice<'_>| slices += 1 };
            let key = host.perform(IMPORT, &algorithm(Lattice::MlDsa65), &seed).unwrap();
            assert!(public_part(&key) == &public[..], "{features:?}: {seed:02x?}");
            counts.extend((features == Features::Baseline).then_some(slices));
        }
    }
    // A stream that is lengthened takes a slice of its own.
    let lengthened = counts.iter().filter(|&count| Some(count) > counts.iter().min()).count();
    assert!((1..20).contains(&lengthened), "{lengthened}");
}

macro_rules! decapsulates_as_rustcrypto {
    ($set:ident) => {{
        let (lattice, mut rng) = (Lattice::$set, Rng::with_seed(5));
        for _ in 0..60 * crate::scale() {
            let seed = random_bytes(&mut rng, 64);
            let theirs = DecapsulationKey::<$set>::from_seed(seed[..].try_into().unwrap());
            let message = <[u8; 32]>::try_from(random_bytes(&mut rng, 32)).unwrap();
            let (valid, secret) =
                theirs.encapsulation_key().encapsulate_deterministic(&message.into());
            let mut ciphertexts = vec![valid; 7];
            // One bit of u, one of v, and the last: each may leave the message as it is.
            let len = valid.len();
            ciphertexts[1][rng.usize(..len - 160)] ^= 1 << rng.u8(..8);
            ciphertexts[2][rng.usize(len - 128..len)] ^= 1 << rng.u8(..8);
            ciphertexts[3][len - 1] ^= 0x80;
            rng.fill(&mut ciphertexts[4]);
            ciphertexts[5].fill(0);
            ciphertexts[6].fill(0xff);
            for features in paths() {
                let key = on(features, 0).perform(IMPORT, &algorithm(lattice), &seed).unwrap();
                assert!(
                    public_part(&key) == &theirs.encapsulation_key().to_bytes()[..],
                    "{features:?}"
                );
                for (index, ciphertext) in ciphertexts.iter().enumerate() {
                    let ours = on(features, 0).perform(DECAPSULATE, &key, ciphertext).unwrap();
                    assert_eq!(ours, theirs.decapsulate(ciphertext)[..], "{features:?}: {index}");
                    assert_eq!(ours == secret[..], index == 0);
                }
            }
        }
    }};
}

#[test]
fn keys_and_shared_secrets_are_rustcryptos_also_for_changed_ciphertexts() {
    decapsulates_as_rustcrypto!(MlKem768);
    decapsulates_as_rustcrypto!(MlKem1024);
}

#[test]
fn a_generated_key_is_a_new_seed_and_its_public_key() {
    let engine = &engine();
    for lattice in Lattice::ALL {
        let [key, other] =
            [(); 2].map(|()| perform(engine, GENERATE, &algorithm(lattice), &[]).unwrap());
        let mut seed = open(&key);
        assert_eq!(seed.split_off(lattice.seed_len()), vec![0; 64 - lattice.seed_len()]);
        assert!(seed.chunks(8).zip(open(&other).chunks(8)).all(|(own, other)| own != other));
        let claiming = |wrapped: &[u8]| {
            perform(engine, IMPORT, &[&algorithm(lattice), public_part(wrapped)].concat(), &seed)
                .map(drop)
        };
        assert_eq!([claiming(&key), claiming(&other)], [Ok(()), Err(Error::InconsistentKey)]);
    }
}

#[test]
fn each_signature_is_hedged_anew() {
    let engine = &engine();
    let key = &perform(engine, GENERATE, &algorithm(Lattice::MlDsa44), &[]).unwrap();
    let [first, second] = [(); 2].map(|()| perform(engine, MLDSA_SIGN, key, &[7; 64]).unwrap());
    assert_ne!(first[..32], second[..32]);
}

#[test]
fn a_workspace_that_is_too_small_is_refused() {
    for lattice in Lattice::ALL {
        let key = &perform(&engine(), GENERATE, &algorithm(lattice), &[]).unwrap();
        let (operation, len) =
            lattice.kem().map_or((MLDSA_SIGN, 64), |kem| (DECAPSULATE, kem.ciphertext_len()));
        let (input, number) = (vec![0; len], algorithm(lattice));
        for request in [(operation, &key[..], &input[..]), (GENERATE, &number, &[])] {
            let request = &Request::parse(request.0, request.1, request.2).unwrap();
            let (mut host, mut workspace) = (on(Features::Baseline, 0), Workspace::new());
            let result =
                Registers::new(&mut host, &mut workspace).perform(request, &mut [0; 1 << 13]);
            assert!((size_of::<Workspace>() + 1..=size_of::<LargeWorkspace>())
                .contains(&workspace_size(request)));
            assert_eq!(result, Err(Error::Fault));
        }
    }
}
