//! SSH's signatures: RFC 8332 for RSA, RFC 5656 for ECDSA and RFC 8709 for Ed25519.

use anyhow::{bail, ensure, Result};
use ssh_encoding::Encode;
use ssh_key::{Algorithm, HashAlg, Mpint, Signature};
use tinkey::{Error, Hash, Hsm, Key, Scheme, Use};
use tinkey_core::descriptor::{Descriptor, Signing};

const RSA_SHA2_256: u32 = 2;
const RSA_SHA2_512: u32 = 4;

/// Whether neither its policy nor a revocation keeps `key` from signing. Other keys are not offered,
/// as a server counts each key that is offered as an attempt.
pub fn is_allowed(hsm: &Hsm, key: &Key) -> bool {
    key.policy().allows(Use::Sign) && !matches!(hsm.check(key), Err(Error::Refused { .. }))
}

/// Signs `data`. With an RSA key, the client's `flags` choose the hash.
pub fn sign(hsm: &Hsm, key: &Key, data: &[u8], flags: u32) -> Result<Vec<u8>> {
    ensure!(flags & !(RSA_SHA2_256 | RSA_SHA2_512) == 0, "the request has unknown flags");
    let key_type = key.public_key().key_type();
    let &Descriptor { signing: Some(signing), ssh: Some(name), .. } = key_type.descriptor() else {
        bail!("{key_type} keys cannot be used in SSH");
    };
    let rsa = |name, hash| -> Result<_> {
        Ok((Algorithm::Rsa { hash: Some(name) }, hsm.sign(key, Scheme::Pkcs1v15(hash), data)?))
    };
    let (algorithm, signature) = match signing {
        Signing::Rsa if flags & RSA_SHA2_256 != 0 => rsa(HashAlg::Sha256, Hash::Sha256)?,
        Signing::Rsa if flags & RSA_SHA2_512 != 0 => rsa(HashAlg::Sha512, Hash::Sha512)?,
        Signing::Rsa => bail!("the client asks for ssh-rsa, whose SHA-1 is too weak"),
        Signing::Ecdsa { hash, .. } => (Algorithm::new(name)?, ecdsa(hsm, key, hash.into(), data)?),
        Signing::Ed25519 => (Algorithm::new(name)?, hsm.sign(key, Scheme::Ed25519, data)?),
        Signing::MlDsa => bail!("{key_type} keys cannot be used in SSH"),
    };
    Ok(Signature::new(algorithm, signature)?.try_into()?)
}

/// Signs with ECDSA, and writes r and s as SSH writes integers.
fn ecdsa(hsm: &Hsm, key: &Key, hash: Hash, data: &[u8]) -> Result<Vec<u8>> {
    let fixed = hsm.sign(key, Scheme::EcdsaRaw, &hash.digest_reader(data)?)?;
    let mut r_and_s = Vec::new();
    for number in fixed.chunks(fixed.len() / 2) {
        Mpint::from_positive_bytes(number)?.encode(&mut r_and_s)?;
    }
    Ok(r_and_s)
}
