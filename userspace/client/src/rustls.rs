//! Keys for [rustls](https://docs.rs/rustls), with the cargo feature `rustls`. They work with any
//! `CryptoProvider`. `examples/https.rs` is a whole server.

use crate::{Error, Hash, Hsm, Key, Result, Scheme, Store};
use ::rustls::pki_types::SubjectPublicKeyInfoDer;
use ::rustls::sign::{self, CertifiedKey};
use ::rustls::{OtherError, SignatureAlgorithm, SignatureScheme};
use std::sync::Arc;
use tinkey_core::descriptor::Signing;
use tinkey_core::lattice::Lattice;

/// The key `name` with the certificates that the store has for it.
pub fn certified_key(hsm: Hsm, store: &Store, name: &str) -> Result<CertifiedKey> {
    let (key, chain) = (store.key(name)?, store.certificates(name)?);
    let own = chain.first().ok_or_else(|| Error::CertificateMissing(name.into()))?;
    if !own.is_for(key.public_key()) {
        return Err(Error::OtherCertificate(name.into()));
    }
    let chain = chain.iter().map(|certificate| certificate.as_der().to_vec().into());
    Ok(CertifiedKey::new(chain.collect(), Arc::new(SigningKey::new(hsm, key)?)))
}

/// A key that signs handshakes, for a server or a client. A failure reaches rustls as its
/// `Error::Other`, which holds this crate's [`Error`].
#[derive(Debug)]
pub struct SigningKey {
    hsm: Hsm,
    key: Key,
    algorithm: SignatureAlgorithm,
    /// The schemes that the key signs with. The preferred one comes first.
    schemes: Vec<(SignatureScheme, Scheme)>,
}

impl SigningKey {
    /// Takes any key that TLS has a signature scheme for, such as an RSA, P-256, Ed25519 or ML-DSA key.
    pub fn new(hsm: Hsm, key: Key) -> Result<Self> {
        use {Hash::*, SignatureAlgorithm::*, SignatureScheme as Tls};
        // TLS fixes the salt's length.
        let pss = |hash: Hash| Scheme::PssWithSalt(hash, hash.len());
        let key_type = key.public_key().key_type();
        let signing = key_type.descriptor().signing.ok_or(key_type.cannot("sign"))?;
        let (algorithm, schemes) = match signing {
            Signing::Rsa => (
                RSA,
                vec![
                    (Tls::RSA_PSS_SHA256, pss(Sha256)),
                    (Tls::RSA_PSS_SHA384, pss(Sha384)),
                    (Tls::RSA_PSS_SHA512, pss(Sha512)),
                    (Tls::RSA_PKCS1_SHA256, Scheme::Pkcs1v15(Sha256)),
                    (Tls::RSA_PKCS1_SHA384, Scheme::Pkcs1v15(Sha384)),
                    (Tls::RSA_PKCS1_SHA512, Scheme::Pkcs1v15(Sha512)),
                ],
            ),
            Signing::Ecdsa { hash, tls, .. } => {
                let number = tls.ok_or(key_type.cannot("be used in TLS"))?;
                (ECDSA, vec![(Tls::from(number), Scheme::Ecdsa(hash.into()))])
            }
            Signing::Ed25519 => (ED25519, vec![(Tls::ED25519, Scheme::Ed25519)]),
            Signing::MlDsa => {
                let number = key_type.kind().lattice().and_then(tls_number);
                let number = number.ok_or(key_type.cannot("be used in TLS"))?;
                // Only TLS 1.2 numbers the algorithms, and it has no ML-DSA.
                (SignatureAlgorithm::Unknown(0), vec![(Tls::from(number), Scheme::MlDsa)])
            }
        };
        Ok(Self { hsm, key, algorithm, schemes })
    }
}

/// The number of a parameter set among the signature schemes of TLS 1.3.
fn tls_number(lattice: Lattice) -> Option<u16> {
    match lattice {
        Lattice::MlDsa44 => Some(0x0904),
        Lattice::MlDsa65 => Some(0x0905),
        Lattice::MlDsa87 => Some(0x0906),
        Lattice::MlKem768 | Lattice::MlKem1024 => None,
    }
}

impl sign::SigningKey for SigningKey {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn sign::Signer>> {
        let &(name, scheme) = self.schemes.iter().find(|(name, _)| offered.contains(name))?;
        Some(Box::new(Signer { hsm: self.hsm.clone(), key: self.key.clone(), name, scheme }))
    }

    fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'_>> {
        Some(self.key.public_key().to_der().into())
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        self.algorithm
    }
}

#[derive(Debug)]
struct Signer {
    hsm: Hsm,
    key: Key,
    name: SignatureScheme,
    scheme: Scheme,
}

impl sign::Signer for Signer {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, ::rustls::Error> {
        let signature = self.hsm.sign(&self.key, self.scheme, message);
        signature.map_err(|error| OtherError(Arc::new(error)).into())
    }

    fn scheme(&self) -> SignatureScheme {
        self.name
    }
}
