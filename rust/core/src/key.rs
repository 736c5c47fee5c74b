//! The wrapped key: a private key under AES-256-GCM-SIV, bound to its public key and its vault.
//!
//! | bytes | field |
//! |---|---|
//! | 6 | `tinkey` |
//! | 1 | format version: 1 or 2 |
//! | 1 | [`Algorithm`] |
//! | 16 | the vault's identifier |
//! | 12 | nonce |
//! | 2 | length of the public part, little-endian |
//! | | public part |
//! | | in version 2, the key's [`Terms`] |
//! | | private part, encrypted; the public part fixes its length |
//! | 16 | tag |
//!
//! All that precedes the private part is the associated data.

use crate::algorithms::Family;
use crate::curve::Point;
use crate::policy::{Policy, Terms, HISTORY_LEN, MAX_POLICY_LEN};
use crate::secret::{self, Description};
use crate::{lattice, rsa, Error, VaultId};

pub use crate::algorithms::Algorithm;

const MAGIC: &[u8; 6] = b"tinkey";
const WITHOUT_TERMS: u8 = 1;
const WITH_TERMS: u8 = 2;
const HEADER_LEN: usize = MAGIC.len() + 2 + size_of::<VaultId>() + size_of::<Nonce>() + 2;

/// An AES-GCM-SIV nonce.
pub type Nonce = [u8; 12];
/// An AES-GCM-SIV tag.
pub type Tag = [u8; 16];

/// The longest associated data of any key.
pub const MAX_ASSOCIATED_LEN: usize = max_associated_len(lattice::MAX_PUBLIC_LEN);
const _: () = assert!(rsa::MAX_PUBLIC_LEN <= lattice::MAX_PUBLIC_LEN);
/// The most that version 2 adds to a key.
pub const MAX_TERMS_LEN: usize = HISTORY_LEN + MAX_POLICY_LEN;

/// The longest associated data of a key with so long a public part.
pub const fn max_associated_len(public_len: usize) -> usize {
    HEADER_LEN + public_len + MAX_TERMS_LEN
}

/// Names a key in the list of revoked keys and in audit records: the BLAKE2s-128 of its
/// [`Public::identity`].
pub type Fingerprint = [u8; 16];

impl TryFrom<u8> for Algorithm {
    type Error = Error;

    fn try_from(byte: u8) -> Result<Self, Error> {
        Self::from_byte(byte).ok_or(Error::Unsupported)
    }
}

/// An algorithm with a valid public part.
#[derive(Clone, Copy, Debug)]
pub enum Public<'a> {
    /// See [`Algorithm::RsaCrt`].
    RsaCrt(rsa::PublicKey<'a>),
    /// See [`Algorithm::RsaPlain`].
    RsaPlain(rsa::PublicKey<'a>),
    /// A key on a curve.
    Curve(Point<'a>),
    /// A secret key, of which nothing but a description is public.
    Secret(Description<'a>),
    /// A key of ML-DSA or ML-KEM.
    Lattice(lattice::PublicKey<'a>),
}

impl<'a> Public<'a> {
    /// Checks the public part of a key.
    pub fn parse(algorithm: Algorithm, bytes: &'a [u8]) -> Result<Self, Error> {
        match algorithm.family() {
            Family::RsaCrt => rsa::PublicKey::parse(bytes).map(Self::RsaCrt),
            Family::RsaPlain => rsa::PublicKey::parse(bytes).map(Self::RsaPlain),
            Family::Curve(curve) => Point::parse(curve, bytes).map(Self::Curve),
            Family::Secret(secret) => Description::parse(secret, bytes).map(Self::Secret),
            Family::Lattice(set) => lattice::PublicKey::parse(set, bytes).map(Self::Lattice),
        }
    }

    /// The RSA public key, or [`Error::WrongKeyType`].
    pub fn rsa(&self) -> Result<rsa::PublicKey<'a>, Error> {
        match *self {
            Self::RsaCrt(key) | Self::RsaPlain(key) => Ok(key),
            Self::Curve(_) | Self::Secret(_) | Self::Lattice(_) => Err(Error::WrongKeyType),
        }
    }

    /// The public key on a curve, or [`Error::WrongKeyType`].
    pub fn point(&self) -> Result<Point<'a>, Error> {
        match *self {
            Self::RsaCrt(_) | Self::RsaPlain(_) | Self::Secret(_) | Self::Lattice(_) => {
                Err(Error::WrongKeyType)
            }
            Self::Curve(point) => Ok(point),
        }
    }

    /// The description of a secret key, or [`Error::WrongKeyType`].
    pub fn secret(&self) -> Result<Description<'a>, Error> {
        match *self {
            Self::RsaCrt(_) | Self::RsaPlain(_) | Self::Curve(_) | Self::Lattice(_) => {
                Err(Error::WrongKeyType)
            }
            Self::Secret(description) => Ok(description),
        }
    }

    /// The public key of ML-DSA or ML-KEM, or [`Error::WrongKeyType`].
    pub fn lattice(&self) -> Result<lattice::PublicKey<'a>, Error> {
        match *self {
            Self::RsaCrt(_) | Self::RsaPlain(_) | Self::Curve(_) | Self::Secret(_) => {
                Err(Error::WrongKeyType)
            }
            Self::Lattice(key) => Ok(key),
        }
    }

    /// The inverse of [`Public::parse`].
    pub fn encoding(&self) -> (Algorithm, &'a [u8]) {
        match self {
            Self::RsaCrt(key) => (Algorithm::RsaCrt, key.as_bytes()),
            Self::RsaPlain(key) => (Algorithm::RsaPlain, key.as_bytes()),
            Self::Curve(point) => (point.curve().into(), point.as_bytes()),
            Self::Secret(key) => (key.secret().into(), key.as_bytes()),
            Self::Lattice(key) => (key.lattice().into(), key.as_bytes()),
        }
    }

    /// What every copy of a key has, whatever its vault, its policy and the layout of its private part.
    /// That is an algorithm's number, and then the modulus, the point without its y, a secret key's
    /// identifier, or the whole public key of ML-DSA or ML-KEM.
    pub fn identity(&self) -> (u8, &'a [u8]) {
        match self {
            Self::RsaCrt(key) | Self::RsaPlain(key) => (Algorithm::RsaCrt as u8, key.modulus()),
            // A point with the other y is of the same secret, negated. And x alone is one block of
            // the hash, which every request computes once any key is revoked.
            Self::Curve(point) => {
                let x = point.coordinates().map_or(point.as_bytes(), |[x, _]| x);
                (Algorithm::from(point.curve()) as u8, x)
            }
            Self::Secret(key) => (Algorithm::from(key.secret()) as u8, key.identifier()),
            Self::Lattice(key) => (Algorithm::from(key.lattice()) as u8, key.as_bytes()),
        }
    }

    /// The length of the private part: a multiple of 64.
    pub fn private_len(&self) -> usize {
        match self {
            Self::RsaCrt(key) => 5 * key.prime_width(),
            Self::RsaPlain(key) => key.modulus_width(),
            Self::Curve(point) => point.curve().private_len(),
            Self::Secret(key) => secret::private_len(key.key_len()),
            Self::Lattice(_) => lattice::PRIVATE_LEN,
        }
    }
}

/// A well-formed wrapped key. Whether it is authentic shows only when a backend unwraps it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct WrappedKey<'a> {
    /// The vault whose master key wrapped it.
    pub vault: &'a VaultId,
    /// The nonce.
    pub nonce: &'a Nonce,
    /// The algorithm and the public part.
    pub public: Public<'a>,
    /// What version 2 adds.
    pub terms: Option<Terms<'a>>,
    /// All that precedes the private part.
    pub associated: &'a [u8],
    /// The private part, encrypted.
    pub ciphertext: &'a [u8],
    /// The tag.
    pub tag: &'a Tag,
}

impl<'a> WrappedKey<'a> {
    /// Splits a wrapped key into its fields.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let mut rest = bytes.strip_prefix(MAGIC).ok_or(Error::DamagedKey)?;
        let &[version, algorithm] = take(&mut rest)?;
        if ![WITHOUT_TERMS, WITH_TERMS].contains(&version) {
            return Err(Error::Unsupported);
        }
        let algorithm = Algorithm::try_from(algorithm)?;
        let vault = take(&mut rest)?;
        let nonce = take(&mut rest)?;
        let public_len = usize::from(u16::from_le_bytes(*take(&mut rest)?));
        let (public, rest) = rest.split_at_checked(public_len).ok_or(Error::DamagedKey)?;
        let public = Public::parse(algorithm, public).map_err(|_| Error::DamagedKey)?;
        let (terms, rest) = if version == WITH_TERMS {
            let (terms, rest) = Terms::split(rest).map_err(|_| Error::DamagedKey)?;
            terms.policy.suiting(algorithm.descriptor()).map_err(|_| Error::DamagedKey)?;
            (Some(terms), rest)
        } else {
            (None, rest)
        };
        let (ciphertext, tag) = rest.split_last_chunk().ok_or(Error::DamagedKey)?;
        if ciphertext.len() != public.private_len() {
            return Err(Error::DamagedKey);
        }
        let associated = &bytes[..bytes.len() - rest.len()];
        Ok(Self { vault, nonce, public, terms, associated, ciphertext, tag })
    }

    /// The policy. A key of version 1 has none, and so has every use of its type.
    pub fn policy(&self) -> Option<Policy<'a>> {
        self.terms.map(|terms| terms.policy)
    }
}

fn take<'a, const N: usize>(bytes: &mut &'a [u8]) -> Result<&'a [u8; N], Error> {
    let (field, rest) = bytes.split_first_chunk().ok_or(Error::DamagedKey)?;
    *bytes = rest;
    Ok(field)
}

/// A wrapped key in the making: a backend fills in the ciphertext and the tag.
#[derive(Debug)]
#[non_exhaustive]
pub struct Draft<'a> {
    /// The nonce.
    pub nonce: Nonce,
    /// All that precedes the private part.
    pub associated: &'a [u8],
    /// Room for the encrypted private part.
    pub ciphertext: &'a mut [u8],
    /// Room for the tag.
    pub tag: &'a mut Tag,
}

impl<'a> Draft<'a> {
    /// Writes the associated data to the start of `output`. Without `terms`, the key is of version 1.
    pub fn new(
        output: &'a mut [u8],
        vault: &VaultId,
        nonce: Nonce,
        public: &Public<'_>,
        terms: Option<Terms<'_>>,
    ) -> Result<Self, Error> {
        let (algorithm, bytes) = public.encoding();
        let version = if terms.is_some() { WITH_TERMS } else { WITHOUT_TERMS };
        let terms = || terms.into_iter().flat_map(Terms::bytes);
        let (associated, rest) = output
            .split_at_mut_checked(HEADER_LEN + bytes.len() + terms().count())
            .ok_or(Error::OutputTooSmall)?;
        let (ciphertext, rest) =
            rest.split_at_mut_checked(public.private_len()).ok_or(Error::OutputTooSmall)?;
        let tag = rest.first_chunk_mut().ok_or(Error::OutputTooSmall)?;
        let length = (bytes.len() as u16).to_le_bytes();
        let fields: [&[u8]; 6] =
            [MAGIC, &[version, algorithm as u8], vault, &nonce, &length, bytes];
        let fields = fields.into_iter().flatten().copied().chain(terms());
        associated.iter_mut().zip(fields).for_each(|(to, from)| *to = from);
        Ok(Self { nonce, associated, ciphertext, tag })
    }

    /// The length of the whole wrapped key.
    pub fn wrapped_len(&self) -> usize {
        self.associated.len() + self.ciphertext.len() + self.tag.len()
    }
}
