//! μ, the hash that ML-DSA signs.

use crate::{Error, Result};
use shake::{ExtendableOutput, Shake256, Update};
use std::{fmt, io};
use tinkey_core::lattice::MU_LEN;

/// Computes μ, the hash of a public key, a context and a message that ML-DSA signs. The message may come
/// in parts, and have any length.
///
/// The *context* is a string of up to 255 bytes that says what a signature is for. The verifier has to
/// give the same one.
///
/// ```
/// use tinkey::{Hsm, KeyType, MasterKey, Mu, Scheme};
///
/// let hsm = Hsm::unprotected(&MasterKey::generate()?)?;
/// let key = hsm.generate(KeyType::MlDsa65)?;
/// let mut mu = Mu::new(key.public_key(), b"firmware")?;
/// mu.update(b"hel");
/// mu.update(b"lo");
/// let mu = mu.finish();
/// let signature = hsm.sign_digest(&key, Scheme::MlDsa, &mu)?;
/// key.public_key().verify_digest(Scheme::MlDsa, &mu, &signature)?;
/// # Ok::<(), tinkey::Error>(())
/// ```
#[derive(Clone)]
pub struct Mu(Shake256);

impl Mu {
    /// The length of the longest context, in bytes.
    pub const MAX_CONTEXT_LEN: usize = u8::MAX as usize;

    pub(super) fn begin(key_hash: &[u8], is_prehashed: bool, context: &[u8]) -> Result<Self> {
        Error::check_limit("context", context, Self::MAX_CONTEXT_LEN)?;
        let header = [is_prehashed.into(), context.len() as u8];
        Ok(Self(Shake256::default().chain(key_hash).chain(header).chain(context)))
    }

    /// Takes the next part of the message.
    pub fn update(&mut self, part: &[u8]) {
        self.0.update(part);
    }

    /// Gives μ, which is the digest for [`Scheme::MlDsa`](crate::Scheme::MlDsa).
    pub fn finish(self) -> [u8; MU_LEN] {
        let mut mu = [0; MU_LEN];
        self.0.finalize_xof_into(&mut mu);
        mu
    }
}

/// The hash of a public key, which FIPS 204 calls tr.
pub fn hash(public: &[u8]) -> [u8; MU_LEN] {
    Mu(Shake256::default().chain(public)).finish()
}

/// The length of the digest that HashML-DSA takes with a hash, given the hash's object identifier as DER.
pub fn digest_len(hash: &[u8]) -> Option<usize> {
    /// The tag, the length, and NIST's arc for hashes: 2.16.840.1.101.3.4.2.
    const ARC: [u8; 10] = [6, 9, 0x60, 0x86, 0x48, 1, 0x65, 3, 4, 2];
    // SHA-256, -384, -512, -224, -512/224 and -512/256; SHA3-224 to -512; SHAKE128 and SHAKE256.
    const LENGTHS: [usize; 12] = [32, 48, 64, 28, 28, 32, 28, 32, 48, 64, 32, 64];
    let &[number] = hash.strip_prefix(&ARC)? else { return None };
    LENGTHS.get(usize::from(number).checked_sub(1)?).copied()
}

impl io::Write for Mu {
    fn write(&mut self, part: &[u8]) -> io::Result<usize> {
        self.update(part);
        Ok(part.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl fmt::Debug for Mu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mu").finish_non_exhaustive()
    }
}
