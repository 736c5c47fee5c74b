//! Requests with OpenSSL's answers. The register backend wraps their keys.

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use aes::Aes256;
use aes_gcm_siv::{AeadInOut, Aes256GcmSiv};
use openssl::bn::{BigNum, BigNumContext, BigNumRef};
use openssl::derive::Deriver;
use openssl::ec::{EcGroup, EcKey, EcPoint, PointConversionForm};
use openssl::ecdsa::EcdsaSig;
use openssl::nid::Nid;
use openssl::pkey::{Id, PKey, Private};
use openssl::rsa::{Padding, Rsa};
use openssl::sign::Signer;
use std::sync::LazyLock;
use tinkey_abi::operation::{DERIVE, ECDSA_SIGN, EDDSA_SIGN, IMPORT, RSA_PRIVATE};
use tinkey_core::curve::{Curve, PRIVATE_LEN};
use tinkey_core::key::{Algorithm, WrappedKey};
use tinkey_core::rsa::{PublicKey, MAX_PUBLIC_LEN};
use tinkey_core::subkey::{block, VAULT_ID, WRAP};
use tinkey_core::{Backend, Error, Request, VaultId};
use tinkey_engine::Native;
use tinkey_registers::{Host, Registers, Slice, Workspace};

/// What every backend is given for its nonces, so that ECDSA signatures can be compared.
pub const FRESH: [u8; 15] = [7; 15];
pub const COUNT: u64 = 5;

#[derive(Clone)]
pub struct Case {
    pub name: String,
    pub master_key: [u8; 32],
    pub vault: VaultId,
    pub operation: u32,
    pub key: Vec<u8>,
    pub input: Vec<u8>,
    pub expected: Result<Vec<u8>, Error>,
}

/// Each kind of operation twice: the same in public, with different keys under different master keys.
pub static PAIRS: LazyLock<Vec<[Case; 2]>> = LazyLock::new(|| {
    let mut pairs = Vec::new();
    for bits in [1024, 1025, 2047, 2048, 3072, 4096] {
        let keys = [0, 1].map(|seed| (seed, rsa_key(bits)));
        let mut input = bytes(bits.into(), bits.div_ceil(8) as usize);
        input[0] = 0;
        for algorithm in [Algorithm::RsaCrt, Algorithm::RsaPlain] {
            pairs.push(keys.each_ref().map(|(seed, key)| Case::rsa(*seed, key, algorithm, &input)));
        }
    }
    for curve in [Curve::P256, Curve::P384] {
        pairs.push([0, 1].map(|seed| Case::ecdsa(seed, curve, &bytes(9, 32))));
        pairs.push([0, 1].map(|seed| Case::ecdh(seed, curve)));
    }
    pairs.push([0, 1].map(|seed| Case::ed25519(seed, &bytes(9, tinkey_arena::MAX_MESSAGE))));
    pairs.push([0, 1].map(Case::x25519));
    pairs
});

pub fn named(name: &str) -> &'static [Case; 2] {
    PAIRS.iter().find(|pair| pair[0].name == name).unwrap()
}

pub fn bytes(seed: u64, len: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| random.u8(..)).collect()
}

/// Of exactly `bits` bits, which OpenSSL's own generator does not give for every size.
pub fn rsa_key(bits: u32) -> Rsa<Private> {
    let mut context = BigNumContext::new().unwrap();
    let [one, e] = [1, 65537].map(|number| BigNum::from_u32(number).unwrap());
    loop {
        let [p, q] = [bits / 2, bits.div_ceil(2)].map(|bits| {
            let mut prime = BigNum::new().unwrap();
            prime.generate_prime(bits as i32, false, None, None).unwrap();
            prime
        });
        let (mut d, mut qinv) = (BigNum::new().unwrap(), BigNum::new().unwrap());
        let (n, p1, q1) = (&p * &q, &p - &one, &q - &one);
        if n.num_bits() == bits as i32 && d.mod_inverse(&e, &(&p1 * &q1), &mut context).is_ok() {
            qinv.mod_inverse(&q, &p, &mut context).unwrap();
            let (dp, dq) = (&d % &p1, &d % &q1);
            return Rsa::from_private_components(n, e, d, p, q, dp, dq, qinv).unwrap();
        }
    }
}

impl Case {
    /// Imports a key under the master key that `seed` gives.
    pub fn new(
        name: String,
        seed: u64,
        algorithm: Algorithm,
        public: &[u8],
        private: &[u8],
    ) -> Self {
        let master_key = bytes(!seed, 32).try_into().unwrap();
        let (key, input) = ([&[algorithm as u8], public].concat(), private.to_vec());
        let (vault, expected) = (encrypt(&master_key, VAULT_ID), Ok(Vec::new()));
        let import = Self { name, master_key, vault, operation: IMPORT, key, input, expected };
        Self { key: import.on_registers().unwrap(), ..import }
    }

    pub fn asking(self, operation: u32, input: &[u8], expected: Result<Vec<u8>, Error>) -> Self {
        Self { operation, input: input.into(), expected, ..self }
    }

    pub fn rsa(seed: u64, key: &Rsa<Private>, algorithm: Algorithm, input: &[u8]) -> Self {
        let mut buffer = [0; MAX_PUBLIC_LEN];
        let public = PublicKey::encode(&mut buffer, &key.n().to_vec(), &key.e().to_vec()).unwrap();
        let crt = [key.p(), key.q(), key.dmp1(), key.dmq1(), key.iqmp()];
        let private = match algorithm {
            Algorithm::RsaCrt => {
                crt.map(|n| little_endian(n.unwrap(), public.prime_width())).concat()
            }
            _ => little_endian(key.d(), public.modulus_width()),
        };
        let mut root = vec![0; input.len()];
        key.private_decrypt(input, &mut root, Padding::NONE).unwrap();
        let name = format!("{algorithm:?} {}", public.bits());
        Self::new(name, seed, algorithm, public.as_bytes(), &private).asking(
            RSA_PRIVATE,
            input,
            Ok(root),
        )
    }

    /// Expects the register backend's signature, once OpenSSL has verified it.
    pub fn ecdsa(seed: u64, curve: Curve, digest: &[u8]) -> Self {
        let (case, key) = Self::on_sec1("ECDSA", seed, curve);
        let case = case.asking(ECDSA_SIGN, digest, Ok(Vec::new()));
        let signature = case.on_registers().unwrap();
        let (r, s) = signature.split_at(curve.element_len());
        let [r, s] = [r, s].map(|half| BigNum::from_slice(half).unwrap());
        assert!(EcdsaSig::from_private_components(r, s).unwrap().verify(digest, &key).unwrap());
        Self { expected: Ok(signature), ..case }
    }

    pub fn ecdh(seed: u64, curve: Curve) -> Self {
        let ((case, key), peer) = (Self::on_sec1("ECDH", seed, curve), ec_key(1000, curve));
        let (form, mut context) =
            (PointConversionForm::UNCOMPRESSED, BigNumContext::new().unwrap());
        let point = peer.public_key().to_bytes(peer.group(), form, &mut context).unwrap();
        let [key, peer] = [key, peer].map(|key| PKey::from_ec_key(key).unwrap());
        case.asking(DERIVE, &point, Ok(derive(&key, &peer)))
    }

    pub fn ed25519(seed: u64, message: &[u8]) -> Self {
        let (case, key) = Self::on_25519(seed, Curve::Ed25519, Id::ED25519);
        let signature = Signer::new_without_digest(&key).unwrap().sign_oneshot_to_vec(message);
        case.asking(EDDSA_SIGN, message, Ok(signature.unwrap()))
    }

    pub fn x25519(seed: u64) -> Self {
        let (case, key) = Self::on_25519(seed, Curve::X25519, Id::X25519);
        let peer = PKey::private_key_from_raw_bytes(&bytes(1000, 32), Id::X25519).unwrap();
        case.asking(DERIVE, &peer.raw_public_key().unwrap(), Ok(derive(&key, &peer)))
    }

    fn on_sec1(name: &str, seed: u64, curve: Curve) -> (Self, EcKey<Private>) {
        let key = ec_key(seed, curve);
        let private = little_endian(key.private_key(), PRIVATE_LEN);
        (Self::new(format!("{name} {curve:?}"), seed, curve.into(), &[], &private), key)
    }

    fn on_25519(seed: u64, curve: Curve, id: Id) -> (Self, PKey<Private>) {
        let private = [bytes(seed, 32), vec![0; 32]].concat();
        let key = PKey::private_key_from_raw_bytes(&private[..32], id).unwrap();
        (Self::new(format!("{curve:?}"), seed, curve.into(), &[], &private), key)
    }

    /// Flips one bit of the private part, and wraps it again with the `aes-gcm-siv` crate.
    pub fn with_fault(&self, byte: usize) -> Self {
        let wrap_key = [WRAP, WRAP + 1].map(|label| encrypt(&self.master_key, label));
        let cipher = Aes256GcmSiv::new_from_slice(wrap_key.as_flattened()).unwrap();
        let WrappedKey { nonce, associated, ciphertext, tag, .. } =
            WrappedKey::parse(&self.key).unwrap();
        let (nonce, mut text) = (nonce.into(), ciphertext.to_vec());
        cipher
            .decrypt_inout_detached(nonce, associated, (&mut text[..]).into(), tag.into())
            .unwrap();
        text[byte] ^= 2;
        let tag = cipher.encrypt_inout_detached(nonce, associated, (&mut text[..]).into()).unwrap();
        Self {
            key: [associated, &text, &tag].concat(),
            expected: Err(Error::Fault),
            ..self.clone()
        }
    }

    pub fn on_registers(&self) -> Result<Vec<u8>, Error> {
        let (mut host, mut output) = (Fixed(Native::new(&self.master_key, self.vault)?), [0; 4096]);
        let request = Request::parse(self.operation, &self.key, &self.input)?;
        let len =
            Registers::new(&mut host, &mut Workspace::new()).perform(&request, &mut output)?;
        Ok(output[..len].to_vec())
    }
}

/// A host whose fresh bytes and count never change.
struct Fixed(Native);

impl Host for Fixed {
    fn vault(&self) -> VaultId {
        self.0.vault()
    }

    fn run(&mut self, slice: Slice<'_>) -> Result<(), Error> {
        self.0.run(&slice);
        Ok(())
    }

    fn fill_fresh(&mut self, bytes: &mut [u8]) {
        bytes.fill(FRESH[0]);
    }

    fn next_count(&mut self) -> u64 {
        COUNT
    }
}

fn encrypt(master_key: &[u8; 32], label: u8) -> [u8; 16] {
    let mut block = block(label).into();
    Aes256::new(master_key.into()).encrypt_block(&mut block);
    block.into()
}

fn little_endian(number: &BigNumRef, len: usize) -> Vec<u8> {
    number.to_vec_padded(len as i32).unwrap().into_iter().rev().collect()
}

/// Seed 0 gives the scalar 3, which is nearly all zeros.
fn ec_key(seed: u64, curve: Curve) -> EcKey<Private> {
    let name = match curve {
        Curve::P256 => Nid::X9_62_PRIME256V1,
        Curve::P384 => Nid::SECP384R1,
        _ => Nid::SECT163K1,
    };
    let group = EcGroup::from_curve_name(name).unwrap();
    let digits = if seed == 0 { vec![3] } else { bytes(seed, 64) };
    let order = BigNum::from_slice(curve.parameters().order).unwrap();
    let scalar = &BigNum::from_slice(&digits).unwrap() % &order;
    let mut point = EcPoint::new(&group).unwrap();
    point.mul_generator2(&group, &scalar, &mut BigNumContext::new().unwrap()).unwrap();
    EcKey::from_private_components(&group, &scalar, &point).unwrap()
}

fn derive(key: &PKey<Private>, peer: &PKey<Private>) -> Vec<u8> {
    let mut deriver = Deriver::new(key).unwrap();
    deriver.set_peer(peer).unwrap();
    deriver.derive_to_vec().unwrap()
}
