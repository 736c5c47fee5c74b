//! A digest that is being computed.

use crate::error::Result;
use cryptoki_sys::*;
use sha2::digest::DynDigest;
use tinkey::Hash;

pub struct Digesting {
    pub hasher: Box<dyn DynDigest + Send>,
    /// Whether the data comes in parts, which rules out the call that takes it all at once.
    pub has_parts: bool,
}

pub fn hasher(hash: Hash) -> Result<Box<dyn DynDigest + Send>> {
    Ok(match hash {
        Hash::Sha1 => Box::<sha1::Sha1>::default(),
        Hash::Sha224 => Box::<sha2::Sha224>::default(),
        Hash::Sha256 => Box::<sha2::Sha256>::default(),
        Hash::Sha384 => Box::<sha2::Sha384>::default(),
        Hash::Sha512 => Box::<sha2::Sha512>::default(),
        Hash::Sha512_224 => Box::<sha2::Sha512_224>::default(),
        Hash::Sha512_256 => Box::<sha2::Sha512_256>::default(),
        _ => return Err(CKR_MECHANISM_INVALID),
    })
}
