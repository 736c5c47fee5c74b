//! Uses a key: signs, derives, decapsulates and decrypts.

use super::Hsm;
use crate::public_key::Method;
use crate::rsa::signing::Encoding;
use crate::{curve, rsa};
use crate::{Backend, Error, Key, Oaep, Padding, PublicKey, Refusal, Result, Scheme, Use};
use tinkey_abi::operation;
use tinkey_core::lattice::{Lattice, SHARED_SECRET_LEN};
use tinkey_core::padding::is_pkcs1v15_signature;
use zeroize::Zeroizing;

impl Hsm {
    /// Checks that `key` is authentic, and that the caller may use it now, for what its policy allows.
    /// That is not a use, so the module does not record it.
    pub fn check(&self, key: &Key) -> Result<()> {
        let hsm = Self { backend: Backend::Register, ..self.clone() };
        hsm.use_key(operation::CHECK, key, &[], &mut []).map(drop)
    }

    /// Signs a message. The signature is in the form that OpenSSL's `dgst -sign` writes.
    pub fn sign(&self, key: &Key, scheme: Scheme, message: &[u8]) -> Result<Vec<u8>> {
        self.sign_input(key, scheme, &key.public_key().input(scheme, message)?)
    }

    /// Signs a message by its digest, such as [`Hash::digest_reader`](crate::Hash::digest_reader)
    /// gives for a message of any size. Ed25519 cannot do that. ML-DSA's digest comes from
    /// [`Mu`](crate::Mu).
    pub fn sign_digest(&self, key: &Key, scheme: Scheme, digest: &[u8]) -> Result<Vec<u8>> {
        scheme.check_takes_digest()?;
        self.sign_input(key, scheme, digest)
    }

    fn sign_input(&self, key: &Key, scheme: Scheme, input: &[u8]) -> Result<Vec<u8>> {
        let method = key.public_key().method(scheme, input)?;
        let key_type = key.public_key().key_type();
        let length = key_type.kind().signature_len().ok_or(key_type.cannot("sign"))?;
        let sign = |operation, input: &[u8]| {
            let mut signature = vec![0; length];
            self.use_key(operation, key, input, &mut signature).map(|_| signature)
        };
        match method {
            Method::Rsa(public, encoding) => {
                let block = rsa::signing::encode(public, encoding, input)?;
                match evidence(encoding, input, &block).filter(|_| states_its_purpose(key)) {
                    Some(digest) => sign(operation::RSA_SIGN, &[&block, digest].concat()),
                    None => sign(operation::RSA_PRIVATE, &block),
                }
            }
            Method::Ecdsa(&curve::Public { curve, .. }, encoding) => {
                let digest = curve::signing::ecdsa_input(curve, input)?;
                curve::signing::encode_ecdsa(curve, encoding, sign(operation::ECDSA_SIGN, &digest)?)
            }
            Method::Ed25519(_) => sign(operation::EDDSA_SIGN, input),
            Method::MlDsa(_) => sign(operation::MLDSA_SIGN, input),
        }
    }

    /// Agrees on a secret with a peer, by ECDH or X25519. The result is the bare x coordinate, as
    /// from OpenSSL's `pkeyutl -derive`: put it through a KDF. A peer that is off the curve or of
    /// small order is [`Error::InvalidPoint`].
    pub fn derive(&self, key: &Key, peer: &PublicKey) -> Result<Zeroizing<Vec<u8>>> {
        let own = key.public_key().key_type();
        if !own.derives() {
            let action =
                if own.decapsulates() { "derive with a peer: they decapsulate" } else { "derive" };
            return Err(own.cannot(action));
        }
        let point = peer.on_curve().filter(|_| peer.key_type() == own);
        let peer = point.ok_or(Error::PeerType { own, peer: peer.key_type() })?;
        let mut secret = Zeroizing::new(vec![0; peer.curve.element_len()]);
        self.use_key(operation::DERIVE, key, &peer.point, &mut secret)?;
        Ok(secret)
    }

    /// Recovers the secret of 32 bytes in a ciphertext of ML-KEM. A policy counts that as [`Use::Derive`].
    ///
    /// A changed ciphertext gives no error, but another secret, which its sender cannot know.
    pub fn decapsulate(&self, key: &Key, ciphertext: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
        let own = key.key_type();
        let kem = own.kind().lattice().and_then(Lattice::kem).ok_or(own.cannot("decapsulate"))?;
        Error::check_length("ciphertext", ciphertext, kem.ciphertext_len())?;
        let mut secret = Zeroizing::new(vec![0; SHARED_SECRET_LEN]);
        self.fill(operation::DECAPSULATE, key, ciphertext, &mut secret)?;
        Ok(secret)
    }

    /// Decrypts an RSA ciphertext, which must be as long as the modulus and below it. The padding is
    /// checked in constant time, and every failure of that is [`Error::Decryption`].
    pub fn decrypt(
        &self,
        key: &Key,
        padding: &Padding,
        ciphertext: &[u8],
    ) -> Result<Zeroizing<Vec<u8>>> {
        let key_type = key.public_key().key_type();
        let action = if key_type.is_secret() { "decrypt with RSA" } else { "decrypt" };
        let modulus = key.public_key().modulus().filter(|_| key_type.descriptor().decrypts);
        let modulus = modulus.ok_or(key_type.cannot(action))?;
        Error::check_length("ciphertext", ciphertext, modulus.len())?;
        let mut block = Zeroizing::new(vec![0; ciphertext.len()]);
        match states_its_purpose(key).then(|| description(padding)).flatten() {
            None => self.use_key(operation::RSA_PRIVATE, key, ciphertext, &mut block),
            Some(rest) => match self.use_key(
                operation::RSA_DECRYPT,
                key,
                &[ciphertext, &rest].concat(),
                &mut block,
            ) {
                Err(Error::Refused { rule: Refusal::Padding, .. }) => Err(Error::Decryption),
                result => result,
            },
        }?;
        Ok(Zeroizing::new(rsa::encryption::decode(padding, &mut block)?.to_vec()))
    }
}

/// Whether the module is told what a private operation is for. It then checks the padding, which a key
/// with both uses needs only so that its audit records are true.
fn states_its_purpose(key: &Key) -> bool {
    let policy = key.policy();
    policy.is_audited() || !policy.allows(Use::Sign) || !policy.allows(Use::Decrypt)
}

/// What follows the block in [`operation::RSA_SIGN`], if that can sign it.
fn evidence<'a>(encoding: Encoding, input: &'a [u8], block: &[u8]) -> Option<&'a [u8]> {
    match encoding {
        Encoding::Pss(..) => Some(input),
        Encoding::Pkcs1v15(_) | Encoding::DigestInfo => is_pkcs1v15_signature(block).then_some(&[]),
        Encoding::Raw => None,
    }
}

/// What follows the ciphertext in [`operation::RSA_DECRYPT`].
fn description(padding: &Padding) -> Option<Vec<u8>> {
    match padding {
        Padding::Oaep(Oaep { hash, mask_hash, label }) => {
            Some([vec![mask_hash.number()], hash.digest(&[label])].concat())
        }
        Padding::Pkcs1v15 => Some(Vec::new()),
        Padding::None => None,
    }
}
