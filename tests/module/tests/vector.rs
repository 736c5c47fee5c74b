//! Derives the vector of the module's self-test, and checks that `rust/module/vector` holds it.
//!
//! OpenSSL, `aes-gcm-siv` and the oracle's plain models compute every answer, so that a mistake in
//! tinkey cannot confirm itself. tinkey's table of algorithms says only which curves and parameter sets
//! there are, and what each can do.
//!
//! With `TINKEY_WRITE_VECTOR=1` the test writes the files first. A new curve needs that once.

use aes_gcm_siv::aead::{Aead, KeyInit, Payload};
use aes_gcm_siv::Aes256GcmSiv;
use openssl::bn::{BigNum, BigNumContext, BigNumRef};
use openssl::derive::Deriver;
use openssl::ec::{EcGroup, EcGroupRef, EcKey, EcPoint, PointConversionForm};
use openssl::ecdsa::EcdsaSig;
use openssl::nid::Nid;
use openssl::pkey::{Id, PKey, Private};
use openssl::rsa::{Padding, Rsa};
use openssl::sha::{sha256, sha512};
use openssl::sign::Signer;
use openssl::symm::{encrypt, Cipher};
use std::{env, fs, path::Path};
use tinkey_abi::operation::{DECAPSULATE, DERIVE, ECDSA_SIGN, EDDSA_SIGN, IMPORT, MLDSA_SIGN};
use tinkey_core::curve::Curve;
use tinkey_core::descriptor::Signing;
use tinkey_core::key::Algorithm;
use tinkey_core::lattice::{Lattice, Scheme, PRIVATE_LEN};
use tinkey_oracle::{lattice_dsa, lattice_kem};

/// What the self-test's session gives as every fresh byte, and as its count.
const FRESH_BYTE: u8 = 0x5a;
const COUNT: u64 = 0x0807_0605_0403_0201;

/// The labels of the blocks that the master key encrypts, as `docs/formats.md` gives them.
const VAULT_LABEL: u8 = 1;
const WRAP_LABEL: u8 = 2;
const NONCE_LABEL: u8 = 8;

fn aes_256(key: &[u8], blocks: &[u8]) -> Vec<u8> {
    encrypt(Cipher::aes_256_ecb(), key, None, blocks).unwrap()[..blocks.len()].to_vec()
}

fn to_little_endian(number: &BigNumRef, len: usize) -> Vec<u8> {
    number.to_vec_padded(len as i32).unwrap().into_iter().rev().collect()
}

fn from_little_endian(bytes: &[u8]) -> BigNum {
    BigNum::from_slice(&bytes.iter().rev().copied().collect::<Vec<_>>()).unwrap()
}

struct MasterKey([u8; 32]);

impl MasterKey {
    /// Encrypts the block that is `label` and then 15 bytes of `context`.
    fn block(&self, label: u8, context: u8) -> Vec<u8> {
        aes_256(&self.0, &[&[label][..], &[context; 15]].concat())
    }

    fn subkey(&self, label: u8, context: u8) -> Vec<u8> {
        [self.block(label, context), self.block(label + 1, context)].concat()
    }

    fn vault(&self) -> Vec<u8> {
        self.block(VAULT_LABEL, 0)
    }

    fn wrap(&self, algorithm: Algorithm, public: &[u8], private: &[u8]) -> Vec<u8> {
        let (nonce, vault) = (b"tinkey nonce", self.vault());
        let public_len = u16::try_from(public.len()).unwrap().to_le_bytes();
        let header =
            [&b"tinkey\x01"[..], &[algorithm as u8], &vault, nonce, &public_len, public].concat();
        let encrypted = Aes256GcmSiv::new_from_slice(&self.subkey(WRAP_LABEL, 0))
            .unwrap()
            .encrypt(nonce.into(), Payload { msg: private, aad: &header })
            .unwrap();
        [header, encrypted].concat()
    }

    /// The nonce that every backend uses for ECDSA in the self-test, before it is reduced.
    ///
    /// Blocks of an index and the count are encrypted under the subkey for nonces, until they are as
    /// long as the private part. The private key is added to those, and the sum is hashed with the
    /// curve and the digest. A sum of 128 bytes is hashed twice, with the number of each half.
    fn ecdsa_nonce(&self, curve: Curve, private: &BigNumRef, digest: &[u8]) -> BigNum {
        let len = curve.private_len();
        let blocks = (0..len as u64 / 16).flat_map(|index| [index, COUNT]);
        let blocks: Vec<_> = blocks.flat_map(u64::to_le_bytes).collect();
        let draw = aes_256(&self.subkey(NONCE_LABEL, FRESH_BYTE), &blocks);
        let seed = &to_little_endian(&(&from_little_endian(&draw) + private), len + 1)[..len];
        if len == 64 {
            return from_little_endian(&sha512(&[seed, &[curve as u8], digest].concat()));
        }
        let half = |half| sha512(&[seed, &[curve as u8, half], digest].concat());
        from_little_endian([0, 1].map(half).as_flattened())
    }
}

/// What OpenSSL calls a curve.
enum Name {
    /// A curve whose points are written as in SEC 1.
    Group(Nid),
    /// A type of key whose two parts are raw bytes.
    Raw(Id),
}

fn openssl_name(curve: Curve) -> Name {
    match curve {
        Curve::P256 => Name::Group(Nid::X9_62_PRIME256V1),
        Curve::P384 => Name::Group(Nid::SECP384R1),
        Curve::Ed25519 => Name::Raw(Id::ED25519),
        Curve::X25519 => Name::Raw(Id::X25519),
        Curve::K163 => Name::Group(Nid::SECT163K1),
        Curve::P521 => Name::Group(Nid::SECP521R1),
        Curve::Secp256k1 => Name::Group(Nid::SECP256K1),
    }
}

/// A key on a curve, with its two parts as requests encode them.
struct KeyPair {
    curve: Curve,
    key: PKey<Private>,
    public: Vec<u8>,
    private: Vec<u8>,
}

impl KeyPair {
    fn new(curve: Curve, seed: u8) -> Self {
        let random = sha512(&[Algorithm::from(curve) as u8, seed]).repeat(curve.private_len() / 64);
        let (key, public, mut private) = match openssl_name(curve) {
            Name::Raw(id) => {
                let private = &random[..curve.element_len()];
                let key = PKey::private_key_from_raw_bytes(private, id).unwrap();
                let public = key.raw_public_key().unwrap();
                (key, public, private.to_vec())
            }
            Name::Group(name) => {
                let group = EcGroup::from_curve_name(name).unwrap();
                let scalar = &from_little_endian(&random) % &order(&group);
                let point = multiple_of_base(&group, &scalar);
                let key = EcKey::from_private_components(&group, &scalar, &point).unwrap();
                let context = &mut BigNumContext::new().unwrap();
                let public = point.to_bytes(&group, PointConversionForm::UNCOMPRESSED, context);
                let private = to_little_endian(&scalar, curve.element_len());
                (key.try_into().unwrap(), public.unwrap(), private)
            }
        };
        private.resize(curve.private_len(), 0);
        Self { curve, key, public, private }
    }

    /// r and s by FIPS 186-5, with the self-test's nonce. OpenSSL must verify them.
    fn ecdsa(&self, master_key: &MasterKey, digest: &[u8]) -> Vec<u8> {
        let (key, context) = (self.key.ec_key().unwrap(), &mut BigNumContext::new().unwrap());
        let (group, order) = (key.group(), order(key.group()));
        let len = order.num_bytes();
        let leftmost = &digest[..digest.len().min(len as usize)];
        let nonce = &master_key.ecdsa_nonce(self.curve, key.private_key(), leftmost) % &order;

        let [mut x, mut y, mut inverse] = [(); 3].map(|()| BigNum::new().unwrap());
        multiple_of_base(group, &nonce).affine_coordinates(group, &mut x, &mut y, context).unwrap();
        inverse.mod_inverse(&nonce, &order, context).unwrap();
        let r = &x % &order;
        let surplus = (8 * leftmost.len() as i32 - order.num_bits()).max(0);
        let sum = &(&BigNum::from_slice(leftmost).unwrap() >> surplus) + &(&r * key.private_key());
        let mut s = &(&sum * &inverse) % &order;
        if let Some(Signing::Ecdsa { low_s: true, .. }) = self.curve.descriptor().signing {
            s = (&order - &s).min(s);
        }

        let answer = [&r, &s].map(|half| half.to_vec_padded(len).unwrap()).concat();
        assert!(EcdsaSig::from_private_components(r, s).unwrap().verify(digest, &key).unwrap());
        answer
    }

    fn ed25519(&self, message: &[u8]) -> Vec<u8> {
        Signer::new_without_digest(&self.key).unwrap().sign_oneshot_to_vec(message).unwrap()
    }

    fn shared_secret(&self, peer: &Self) -> Vec<u8> {
        let mut deriver = Deriver::new(&self.key).unwrap();
        deriver.set_peer(&peer.key).unwrap();
        deriver.derive_to_vec().unwrap()
    }
}

fn order(group: &EcGroupRef) -> BigNum {
    let mut order = BigNum::new().unwrap();
    group.order(&mut order, &mut BigNumContext::new().unwrap()).unwrap();
    order
}

fn multiple_of_base(group: &EcGroupRef, scalar: &BigNumRef) -> EcPoint {
    let mut point = EcPoint::new(group).unwrap();
    point.mul_generator2(group, scalar, &mut BigNumContext::new().unwrap()).unwrap();
    point
}

/// One case, in the form that `rust/module/vector.rs` reads.
fn case(operation: u32, key: &[u8], input: &[u8], answer: &[u8]) -> Vec<u8> {
    let mut bytes = vec![u8::try_from(operation).unwrap()];
    for field in [key, input, answer] {
        bytes.extend(u16::try_from(field.len()).unwrap().to_le_bytes());
        bytes.extend(field);
    }
    bytes
}

/// An import, and one case for each thing that keys on `curve` can do.
fn cases_on(curve: Curve, master_key: &MasterKey) -> Vec<u8> {
    let (pair, peer, message) = (KeyPair::new(curve, 0), KeyPair::new(curve, 1), sha512(b"tinkey"));
    let algorithm = Algorithm::from(curve);
    let wrapped = master_key.wrap(algorithm, &pair.public, &pair.private);

    let claim = [&[algorithm as u8], &pair.public[..]].concat();
    let mut cases = case(IMPORT, &claim, &pair.private, &[]);
    if curve.descriptor().derives {
        cases.extend(case(DERIVE, &wrapped, &peer.public, &pair.shared_secret(&peer)));
    }
    cases.extend(match curve.descriptor().signing {
        Some(Signing::Ecdsa { .. }) => {
            case(ECDSA_SIGN, &wrapped, &message, &pair.ecdsa(master_key, &message))
        }
        Some(Signing::Ed25519) => case(EDDSA_SIGN, &wrapped, &message, &pair.ed25519(&message)),
        Some(Signing::Rsa | Signing::MlDsa) => panic!("no curve signs so"),
        None => Vec::new(),
    });
    cases
}

/// A signature or a decapsulation. The smallest set of each scheme also has the cases whose code the sets
/// share, which keeps the load quick: an import, and a rejected attempt or ciphertext.
fn cases_of(lattice: Lattice, master_key: &MasterKey) -> Vec<u8> {
    let algorithm = Algorithm::from(lattice);
    let is_smallest = [Lattice::MlDsa44, Lattice::MlKem768].contains(&lattice);
    let seed = &sha512(&[algorithm as u8])[..lattice.seed_len()];
    let mut private = seed.to_vec();
    private.resize(PRIVATE_LEN, 0);
    let wrap = |public: &[u8]| master_key.wrap(algorithm, public, &private);
    let (public, mut cases) = match lattice.scheme() {
        Scheme::Dsa(_) => {
            let key = lattice_dsa::Key::new(lattice, seed);
            let sign = |mu| (mu, key.sign(&mu, &[FRESH_BYTE; 32]));
            let (mu, signing) = (0..=u8::MAX)
                .map(|number| sign(sha512(&[number])))
                .find(|(_, signing)| signing.attempts.len() == 1 + usize::from(is_smallest))
                .unwrap();
            (key.public.clone(), case(MLDSA_SIGN, &wrap(&key.public), &mu, &signing.signature))
        }
        Scheme::Kem(_) => {
            let key = lattice_kem::Key::new(lattice, seed);
            let valid = key.encapsulate(&sha256(b"tinkey")).ciphertext;
            let mut ciphertexts = vec![valid; 1 + usize::from(is_smallest)];
            ciphertexts.iter_mut().skip(1).for_each(|rejected| rejected[0] ^= 1);
            let cases = ciphertexts.iter().flat_map(|ciphertext| {
                case(
                    DECAPSULATE,
                    &wrap(&key.public),
                    ciphertext,
                    &key.decapsulate(ciphertext).secret,
                )
            });
            (key.public.clone(), cases.collect())
        }
    };
    if is_smallest {
        cases.extend(case(IMPORT, &[vec![algorithm as u8], public].concat(), seed, &[]));
    }
    cases
}

#[test]
fn the_self_test_vector_comes_from_independent_code() {
    let master_key = MasterKey(sha256(b"tinkey's public self-test key"));

    let rsa = Rsa::private_key_from_pem(include_bytes!("self-test-key.pem")).unwrap();
    let public = [&256_u16.to_le_bytes()[..], &rsa.n().to_vec(), &rsa.e().to_vec()].concat();
    let private = [rsa.p(), rsa.q(), rsa.dmp1(), rsa.dmq1(), rsa.iqmp()];
    let private = private.map(|number| to_little_endian(number.unwrap(), 128)).concat();
    let mut input: Vec<u8> = (0..4).flat_map(|part| sha512(&[part])).collect();
    input[0] = 0x7f;
    let mut output = vec![0; 256];
    rsa.private_decrypt(&input, &mut output, Padding::NONE).unwrap();

    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../rust/module/vector");
    for (name, bytes) in [
        ("master-key.bin", master_key.0.to_vec()),
        ("vault.bin", master_key.vault()),
        ("fresh-byte.bin", vec![FRESH_BYTE]),
        ("count.bin", COUNT.to_le_bytes().to_vec()),
        ("wrapped-key.bin", master_key.wrap(Algorithm::RsaCrt, &public, &private)),
        ("input.bin", input),
        ("output.bin", output),
        ("curves.bin", Curve::ALL.map(|curve| cases_on(curve, &master_key)).concat()),
        ("lattices.bin", Lattice::ALL.map(|lattice| cases_of(lattice, &master_key)).concat()),
    ] {
        if env::var_os("TINKEY_WRITE_VECTOR").is_some() {
            fs::write(directory.join(name), &bytes).unwrap();
        }
        assert!(
            fs::read(directory.join(name)).unwrap() == bytes,
            "{name} is out of date: run this test with TINKEY_WRITE_VECTOR=1"
        );
    }
}
