//! The hash functions.

use sha2::digest::const_oid::{AssociatedOid, ObjectIdentifier};
use sha2::digest::DynDigest;
use std::fmt;
use std::io::{self, BufRead, BufReader, Read};
use tinkey_abi::hash;
use tinkey_core::descriptor::Sha2;

/// A hash function. Parses from and prints as OpenSSL's name for it, such as `sha256`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hash {
    /// SHA-1, for OAEP only: signatures refuse it.
    Sha1,
    /// SHA-224.
    Sha224,
    /// SHA-256.
    Sha256,
    /// SHA-384.
    Sha384,
    /// SHA-512.
    Sha512,
    /// SHA-512/224.
    Sha512_224,
    /// SHA-512/256.
    Sha512_256,
}

impl Hash {
    /// Every hash function of this release.
    pub const ALL: &'static [Self] = &[
        Self::Sha1,
        Self::Sha224,
        Self::Sha256,
        Self::Sha384,
        Self::Sha512,
        Self::Sha512_224,
        Self::Sha512_256,
    ];

    /// Hashes all that `reader` yields, in constant memory.
    pub fn digest_reader(self, reader: impl Read) -> io::Result<Vec<u8>> {
        let mut reader = BufReader::with_capacity(64 << 10, reader);
        let mut hasher = self.hasher();
        loop {
            match reader.fill_buf() {
                Ok([]) => return Ok(hasher.finalize().into()),
                Ok(bytes) => {
                    hasher.update(bytes);
                    let length = bytes.len();
                    reader.consume(length);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Hashes the concatenation of `parts`.
    pub(crate) fn digest(self, parts: &[&[u8]]) -> Vec<u8> {
        let mut hasher = self.hasher();
        parts.iter().for_each(|part| hasher.update(part));
        hasher.finalize().into()
    }

    pub(crate) fn len(self) -> usize {
        self.hasher().output_size()
    }

    /// Its number in the device's ABI.
    pub(crate) fn number(self) -> u8 {
        match self {
            Self::Sha1 => hash::SHA1,
            Self::Sha224 => hash::SHA224,
            Self::Sha256 => hash::SHA256,
            Self::Sha384 => hash::SHA384,
            Self::Sha512 => hash::SHA512,
            Self::Sha512_224 => hash::SHA512_224,
            Self::Sha512_256 => hash::SHA512_256,
        }
    }

    pub(crate) fn oid(self) -> ObjectIdentifier {
        match self {
            Self::Sha1 => sha1::Sha1::OID,
            Self::Sha224 => sha2::Sha224::OID,
            Self::Sha256 => sha2::Sha256::OID,
            Self::Sha384 => sha2::Sha384::OID,
            Self::Sha512 => sha2::Sha512::OID,
            Self::Sha512_224 => sha2::Sha512_224::OID,
            Self::Sha512_256 => sha2::Sha512_256::OID,
        }
    }

    fn hasher(self) -> Box<dyn DynDigest> {
        match self {
            Self::Sha1 => Box::<sha1::Sha1>::default(),
            Self::Sha224 => Box::<sha2::Sha224>::default(),
            Self::Sha256 => Box::<sha2::Sha256>::default(),
            Self::Sha384 => Box::<sha2::Sha384>::default(),
            Self::Sha512 => Box::<sha2::Sha512>::default(),
            Self::Sha512_224 => Box::<sha2::Sha512_224>::default(),
            Self::Sha512_256 => Box::<sha2::Sha512_256>::default(),
        }
    }
}

#[doc(hidden)]
impl From<Sha2> for Hash {
    fn from(hash: Sha2) -> Self {
        match hash {
            Sha2::Sha256 => Self::Sha256,
            Sha2::Sha384 => Self::Sha384,
            Sha2::Sha512 => Self::Sha512,
        }
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Sha1 => "sha1",
            Self::Sha224 => "sha224",
            Self::Sha256 => "sha256",
            Self::Sha384 => "sha384",
            Self::Sha512 => "sha512",
            Self::Sha512_224 => "sha512-224",
            Self::Sha512_256 => "sha512-256",
        })
    }
}
