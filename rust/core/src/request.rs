//! Requests, parsed once into values that cannot be invalid.

use crate::curve::{Curve, Point, PRIVATE_LEN};
use crate::key::{Algorithm, Public, WrappedKey};
use crate::{rsa, Error, MasterKey, VaultId};
use tinkey_abi::{max_input, operation, MAX_KEY};

/// What a backend is asked to do. Only [`Request::parse`] and [`Request::rewrap`] make one.
#[derive(Clone, Copy)]
pub enum Request<'a> {
    /// Wrap an RSA key, and try it out.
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
    /// Work out the public key of a key on a curve, wrap the two, and try them out.
    #[non_exhaustive]
    ImportOnCurve {
        /// The curve.
        curve: Curve,
        /// The private part in plaintext, of [`PRIVATE_LEN`] bytes.
        private: &'a [u8],
        /// The public key, if the caller knows it.
        claimed: Option<Point<'a>>,
    },
    /// Make a key on a curve, wrap it, and try it out.
    #[non_exhaustive]
    GenerateOnCurve {
        /// The curve.
        curve: Curve,
    },
    /// Sign a digest with ECDSA. It is cut to the length of the order.
    #[non_exhaustive]
    Ecdsa {
        /// A key on `curve`.
        key: WrappedKey<'a>,
        /// P-256 or P-384.
        curve: Curve,
        /// At least one byte.
        digest: &'a [u8],
    },
    /// Sign a message with Ed25519.
    #[non_exhaustive]
    Eddsa {
        /// An Ed25519 key.
        key: WrappedKey<'a>,
        /// Its public part.
        public: Point<'a>,
        /// The whole message.
        message: &'a [u8],
    },
    /// Agree on a secret with a peer.
    #[non_exhaustive]
    Derive {
        /// A key on any curve but Ed25519.
        key: WrappedKey<'a>,
        /// The peer's public key, meant for the same curve.
        peer: Point<'a>,
    },
    /// Wrap a key under another master key.
    #[non_exhaustive]
    Rewrap {
        /// A key of any type.
        key: WrappedKey<'a>,
        /// What the caller claims to be the backend's master key.
        current: &'a MasterKey,
        /// The master key of the result.
        new: &'a MasterKey,
        /// The identifier that `new` must yield.
        new_vault: &'a VaultId,
    },
}

impl<'a> Request<'a> {
    /// Checks the fields of an ioctl request. [`tinkey_abi::operation`] describes them.
    pub fn parse(operation: u32, key: &'a [u8], input: &'a [u8]) -> Result<Self, Error> {
        if key.len() > MAX_KEY || input.len() > max_input(operation) {
            return Err(Error::Malformed);
        }
        match operation {
            operation::IMPORT => Self::import(key, input),
            operation::GENERATE => Self::generate(key, input),
            operation::RSA_PRIVATE => Self::rsa_private(WrappedKey::parse(key)?, input),
            operation::ECDSA_SIGN | operation::EDDSA_SIGN | operation::DERIVE => {
                Self::on_curve(operation, WrappedKey::parse(key)?, input)
            }
            _ => Err(Error::Unsupported),
        }
    }

    /// Checks the fields of a [`tinkey_abi::Rewrap`]. No operation number leads here, as not every
    /// user of the device may ask for this.
    pub fn rewrap(
        key: &'a [u8],
        current: &'a MasterKey,
        new: &'a MasterKey,
        new_vault: &'a VaultId,
    ) -> Result<Self, Error> {
        Ok(Self::Rewrap { key: WrappedKey::parse(key)?, current, new, new_vault })
    }

    fn import(key: &'a [u8], private: &'a [u8]) -> Result<Self, Error> {
        let (&algorithm, public) = key.split_first().ok_or(Error::Malformed)?;
        let algorithm = Algorithm::try_from(algorithm)?;
        if let Some(curve) = algorithm.curve() {
            let claimed = (!public.is_empty()).then(|| Point::parse(curve, public)).transpose()?;
            let request = Self::ImportOnCurve { curve, private, claimed };
            return (private.len() == PRIVATE_LEN).then_some(request).ok_or(Error::Malformed);
        }
        let public = Public::parse(algorithm, public)?;
        if private.len() != public.private_len() {
            return Err(Error::Malformed);
        }
        Ok(Self::Import { public, private })
    }

    fn generate(key: &[u8], size: &[u8]) -> Result<Self, Error> {
        let &[algorithm] = key else {
            return Err(Error::Malformed);
        };
        let algorithm = Algorithm::try_from(algorithm)?;
        match (algorithm.curve(), size) {
            (Some(curve), []) => Ok(Self::GenerateOnCurve { curve }),
            (None, &[low, high]) => {
                let bits = usize::from(u16::from_le_bytes([low, high]));
                let supported =
                    algorithm == Algorithm::RsaCrt && rsa::GENERATED_BITS.contains(&bits);
                supported.then_some(Self::GenerateRsa { bits }).ok_or(Error::Unsupported)
            }
            _ => Err(Error::Malformed),
        }
    }

    fn on_curve(operation: u32, key: WrappedKey<'a>, input: &'a [u8]) -> Result<Self, Error> {
        let Public::Curve(public) = key.public else {
            return Err(Error::WrongKeyType);
        };
        match (operation, public.curve()) {
            (operation::ECDSA_SIGN, Curve::P256 | Curve::P384) if input.is_empty() => {
                Err(Error::InputOutOfRange)
            }
            (operation::ECDSA_SIGN, curve @ (Curve::P256 | Curve::P384)) => {
                // Both orders fill their bytes, so the leftmost bits of a long digest are whole bytes.
                Ok(Self::Ecdsa {
                    key,
                    curve,
                    digest: &input[..input.len().min(curve.element_len())],
                })
            }
            (operation::EDDSA_SIGN, Curve::Ed25519) => {
                Ok(Self::Eddsa { key, public, message: input })
            }
            (operation::DERIVE, curve) if curve != Curve::Ed25519 => {
                Ok(Self::Derive { key, peer: Point::parse(curve, input)? })
            }
            _ => Err(Error::WrongKeyType),
        }
    }

    fn rsa_private(key: WrappedKey<'a>, input: &'a [u8]) -> Result<Self, Error> {
        let public = key.public.rsa()?;
        if input.len() != public.modulus().len() || input >= public.modulus() {
            return Err(Error::InputOutOfRange);
        }
        Ok(Self::RsaPrivate { key, input })
    }
}
