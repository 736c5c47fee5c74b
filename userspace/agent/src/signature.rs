//! SSH's signatures: RFC 8332 for RSA, RFC 5656 for ECDSA and RFC 8709 for Ed25519.

use anyhow::{bail, ensure, Result};
use ssh_agent_lib::proto::{RSA_SHA2_256, RSA_SHA2_512};
use ssh_agent_lib::ssh_encoding::Encode;
use ssh_agent_lib::ssh_key::{Algorithm, EcdsaCurve, HashAlg, Mpint, Signature};
use tinkey::{Hash, Hsm, Key, KeyType, Scheme};

pub fn sign(hsm: &Hsm, key: &Key, data: &[u8], flags: u32) -> Result<Signature> {
    ensure!(flags & !(RSA_SHA2_256 | RSA_SHA2_512) == 0, "the request has unknown flags");
    let rsa = |name, hash| -> Result<_> {
        let signature = hsm.sign(key, Scheme::Pkcs1v15(hash), data)?;
        Ok(Signature::new(Algorithm::Rsa { hash: Some(name) }, signature)?)
    };
    let ecdsa = |curve, hash: Hash| -> Result<_> {
        let fixed = hsm.sign(key, Scheme::EcdsaRaw, &hash.digest_reader(data)?)?;
        let mut r_and_s = Vec::new();
        for number in fixed.chunks(fixed.len() / 2) {
            Mpint::from_positive_bytes(number)?.encode(&mut r_and_s)?;
        }
        Ok(Signature::new(Algorithm::Ecdsa { curve }, r_and_s)?)
    };
    match key.public_key().key_type() {
        KeyType::Rsa { .. } if flags & RSA_SHA2_256 != 0 => rsa(HashAlg::Sha256, Hash::Sha256),
        KeyType::Rsa { .. } if flags & RSA_SHA2_512 != 0 => rsa(HashAlg::Sha512, Hash::Sha512),
        KeyType::Rsa { .. } => bail!("the client asks for ssh-rsa, whose SHA-1 is too weak"),
        KeyType::P256 => ecdsa(EcdsaCurve::NistP256, Hash::Sha256),
        KeyType::P384 => ecdsa(EcdsaCurve::NistP384, Hash::Sha384),
        _ => Ok(Signature::new(Algorithm::Ed25519, hsm.sign(key, Scheme::Ed25519, data)?)?),
    }
}
