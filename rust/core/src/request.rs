//! Requests, parsed once into values that cannot be invalid.

use crate::key::{Algorithm, Public, WrappedKey};
use crate::{rsa, Error};
use tinkey_abi::{operation, MAX_INPUT, MAX_KEY};

/// What a backend is asked to do. Only [`Request::parse`] makes one.
#[derive(Clone, Copy)]
pub enum Request<'a> {
    /// Wrap a private key, and try it out.
    #[non_exhaustive]
    Import {
        /// The algorithm and the public part.
        public: Public<'a>,
        /// The private part in plaintext, of the length that `public` asks for.
        private: &'a [u8],
    },
    /// Make an RSA key, wrap it, and try it out.
    #[non_exhaustive]
    GenerateRsa {
        /// One of [`rsa::GENERATED_BITS`].
        bits: usize,
    },
    /// Raise `input` to the private exponent.
    #[non_exhaustive]
    RsaPrivate {
        /// An RSA key.
        key: WrappedKey<'a>,
        /// Big-endian, as long as the modulus, and below it.
        input: &'a [u8],
    },
}

impl<'a> Request<'a> {
    /// Checks the fields of an ioctl request. [`tinkey_abi::operation`] describes them.
    pub fn parse(operation: u32, key: &'a [u8], input: &'a [u8]) -> Result<Self, Error> {
        if key.len() > MAX_KEY || input.len() > MAX_INPUT {
            return Err(Error::Malformed);
        }
        match operation {
            operation::IMPORT => Self::import(key, input),
            operation::GENERATE => Self::generate(key, input),
            operation::RSA_PRIVATE => Self::rsa_private(WrappedKey::parse(key)?, input),
            _ => Err(Error::Unsupported),
        }
    }

    fn import(key: &'a [u8], private: &'a [u8]) -> Result<Self, Error> {
        let (&algorithm, public) = key.split_first().ok_or(Error::Malformed)?;
        let public = Public::parse(algorithm.try_into()?, public)?;
        if private.len() != public.private_len() {
            return Err(Error::Malformed);
        }
        Ok(Self::Import { public, private })
    }

    fn generate(key: &[u8], size: &[u8]) -> Result<Self, Error> {
        let (&[algorithm], &[low, high]) = (key, size) else {
            return Err(Error::Malformed);
        };
        let bits = usize::from(u16::from_le_bytes([low, high]));
        match Algorithm::try_from(algorithm)? {
            Algorithm::RsaCrt if rsa::GENERATED_BITS.contains(&bits) => {
                Ok(Self::GenerateRsa { bits })
            }
            _ => Err(Error::Unsupported),
        }
    }

    fn rsa_private(key: WrappedKey<'a>, input: &'a [u8]) -> Result<Self, Error> {
        let (Public::RsaCrt(public) | Public::RsaPlain(public)) = key.public;
        if input.len() != public.modulus().len() || input >= public.modulus() {
            return Err(Error::InputOutOfRange);
        }
        Ok(Self::RsaPrivate { key, input })
    }
}
