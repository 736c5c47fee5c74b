//! Requests, parsed once into values that cannot be invalid.

use crate::algorithms::Family;
use crate::curve::{Curve, Point};
use crate::descriptor::Signing;
use crate::key::{Algorithm, Public, WrappedKey};
use crate::lattice::{self, Lattice, MU_LEN};
use crate::padding::{Claim, Scheme, MAX_DIGEST_LEN};
use crate::policy::{Policy, Terms};
use crate::secret::{Description, Secret};
use crate::task::Task;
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
        /// The new key's terms, unless it is to be of version 1.
        terms: Option<Terms<'a>>,
    },
    /// Make an RSA key, wrap it, and try it out.
    #[non_exhaustive]
    GenerateRsa {
        /// One of [`rsa::GENERATED_BITS`], or [`rsa::TRIAL_BITS`].
        bits: usize,
        /// The new key's terms, unless it is to be of version 1.
        terms: Option<Terms<'a>>,
    },
    /// Raise `input` to the private exponent.
    #[non_exhaustive]
    RsaPrivate {
        /// An RSA key.
        key: WrappedKey<'a>,
        /// Big-endian, as long as the modulus, and below it.
        input: &'a [u8],
        /// What it is for.
        claim: Claim<'a>,
    },
    /// Work out the public key of a key on a curve, wrap the two, and try them out.
    #[non_exhaustive]
    ImportOnCurve {
        /// The curve.
        curve: Curve,
        /// The private part in plaintext, of [`Curve::private_len`] bytes.
        private: &'a [u8],
        /// The public key, if the caller knows it.
        claimed: Option<Point<'a>>,
        /// The new key's terms, unless it is to be of version 1.
        terms: Option<Terms<'a>>,
    },
    /// Make a key on a curve, wrap it, and try it out.
    #[non_exhaustive]
    GenerateOnCurve {
        /// The curve.
        curve: Curve,
        /// The new key's terms, unless it is to be of version 1.
        terms: Option<Terms<'a>>,
    },
    /// Sign a digest with ECDSA. It is cut to the length of the order.
    #[non_exhaustive]
    Ecdsa {
        /// A key on `curve`.
        key: WrappedKey<'a>,
        /// A curve that signs with ECDSA.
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
        /// A key on a curve that derives.
        key: WrappedKey<'a>,
        /// The peer's public key, meant for the same curve.
        peer: Point<'a>,
    },
    /// Work out the identifier of a secret key, wrap the two, and try them out.
    #[non_exhaustive]
    ImportSecret {
        /// The type of the key.
        secret: Secret,
        /// The key's bytes: as many as its type allows.
        private: &'a [u8],
        /// The public part, if the caller knows it.
        claimed: Option<Description<'a>>,
        /// The new key's terms, unless it is to be of version 1.
        terms: Option<Terms<'a>>,
    },
    /// Make a secret key, wrap it, and try it out.
    #[non_exhaustive]
    GenerateSecret {
        /// The type of the key.
        secret: Secret,
        /// A length in bytes that the type allows.
        len: usize,
        /// The new key's terms, unless it is to be of version 1.
        terms: Option<Terms<'a>>,
    },
    /// Use a secret key.
    #[non_exhaustive]
    Symmetric {
        /// A secret key that can do `task`.
        key: WrappedKey<'a>,
        /// What to do.
        task: Task<'a>,
    },
    /// Work out the public key of a seed of ML-DSA or ML-KEM, wrap the two, and try them out.
    #[non_exhaustive]
    ImportLattice {
        /// The parameter set.
        lattice: Lattice,
        /// The seed in plaintext, of [`Lattice::seed_len`] bytes.
        seed: &'a [u8],
        /// The public key, if the caller knows it.
        claimed: Option<lattice::PublicKey<'a>>,
        /// The new key's terms, unless it is to be of version 1.
        terms: Option<Terms<'a>>,
    },
    /// Make a key of ML-DSA or ML-KEM, wrap it, and try it out.
    #[non_exhaustive]
    GenerateLattice {
        /// The parameter set.
        lattice: Lattice,
        /// The new key's terms, unless it is to be of version 1.
        terms: Option<Terms<'a>>,
    },
    /// Sign with ML-DSA.
    #[non_exhaustive]
    MlDsa {
        /// A key of ML-DSA.
        key: WrappedKey<'a>,
        /// Its public part.
        public: lattice::PublicKey<'a>,
        /// The hash of the public key, the context and the message.
        mu: &'a [u8; MU_LEN],
    },
    /// Recover the secret in a ciphertext of ML-KEM.
    #[non_exhaustive]
    Decapsulate {
        /// A key of ML-KEM.
        key: WrappedKey<'a>,
        /// Its public part.
        public: lattice::PublicKey<'a>,
        /// [`lattice::Kem::ciphertext_len`] bytes.
        ciphertext: &'a [u8],
    },
    /// Wrap a key anew, with another policy.
    #[non_exhaustive]
    Restrict {
        /// A key of any type.
        key: WrappedKey<'a>,
        /// The key's own origin and time, with the new policy.
        terms: Terms<'a>,
    },
    /// Open a key, and do nothing with it.
    #[non_exhaustive]
    Check {
        /// A key of any type.
        key: WrappedKey<'a>,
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
            operation::IMPORT => Self::import(None, key, input),
            operation::GENERATE => Self::generate(None, key, input),
            operation::IMPORT_WITH_POLICY => {
                Policy::split(key).and_then(|(policy, key)| Self::import(Some(policy), key, input))
            }
            operation::GENERATE_WITH_POLICY => Policy::split(key)
                .and_then(|(policy, key)| Self::generate(Some(policy), key, input)),
            operation::RESTRICT => Self::restrict(WrappedKey::parse(key)?, input),
            operation::CHECK if input.is_empty() => {
                Ok(Self::Check { key: WrappedKey::parse(key)? })
            }
            operation::CHECK => Err(Error::Malformed),
            operation::RSA_PRIVATE => Self::rsa_private(WrappedKey::parse(key)?, input, |rest| {
                rest.is_empty().then_some(Claim::Raw).ok_or(Error::InputOutOfRange)
            }),
            operation::RSA_SIGN => Self::rsa_private(WrappedKey::parse(key)?, input, |digest| {
                (digest.len() <= MAX_DIGEST_LEN)
                    .then_some(Claim::Signature { digest })
                    .ok_or(Error::InputOutOfRange)
            }),
            operation::RSA_DECRYPT => Self::rsa_private(WrappedKey::parse(key)?, input, |rest| {
                Scheme::parse(rest).map(Claim::Message)
            }),
            operation::ECDSA_SIGN => Self::ecdsa(WrappedKey::parse(key)?, input),
            operation::EDDSA_SIGN => Self::eddsa(WrappedKey::parse(key)?, input),
            operation::DERIVE => Self::derive(WrappedKey::parse(key)?, input),
            operation::ENCRYPT..=operation::UNWRAP => Self::symmetric(operation, key, input, None),
            operation::MLDSA_SIGN => Self::ml_dsa(WrappedKey::parse(key)?, input),
            operation::DECAPSULATE => Self::decapsulate(WrappedKey::parse(key)?, input),
            _ => Err(Error::Unsupported),
        }
    }

    /// As [`Request::parse`], for encrypting or decrypting, with an input that is `head` and then `text`.
    pub fn parse_cipher(
        operation: u32,
        key: &'a [u8],
        head: &'a [u8],
        text: &'a [u8],
    ) -> Result<Self, Error> {
        Self::symmetric(operation, key, head, Some(text))
    }

    fn symmetric(
        operation: u32,
        key: &'a [u8],
        input: &'a [u8],
        text: Option<&'a [u8]>,
    ) -> Result<Self, Error> {
        let key = WrappedKey::parse(key)?;
        let task = Task::parse(operation, key.public.secret()?.secret(), input, text)?;
        Ok(Self::Symmetric { key, task })
    }

    /// A request for `operation` whose message is empty. It is refused for all the reasons that lie in
    /// the key, so a host can try it before it makes room for a long input.
    pub fn without_message(operation: u32, key: &'a [u8]) -> Result<Self, Error> {
        let input = match WrappedKey::parse(key)?.public.secret() {
            Ok(description) => Task::shortest_input(operation, description.secret()),
            Err(_) => &[],
        };
        Self::parse(operation, key, input)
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

    /// The wrapped key that the request carries, unless it is for a new one.
    pub fn key(&self) -> Option<&WrappedKey<'a>> {
        match self {
            Self::RsaPrivate { key, .. }
            | Self::Ecdsa { key, .. }
            | Self::Eddsa { key, .. }
            | Self::Derive { key, .. }
            | Self::Symmetric { key, .. }
            | Self::MlDsa { key, .. }
            | Self::Decapsulate { key, .. }
            | Self::Restrict { key, .. }
            | Self::Check { key }
            | Self::Rewrap { key, .. } => Some(key),
            Self::Import { .. }
            | Self::ImportOnCurve { .. }
            | Self::GenerateRsa { .. }
            | Self::GenerateOnCurve { .. }
            | Self::ImportSecret { .. }
            | Self::GenerateSecret { .. }
            | Self::ImportLattice { .. }
            | Self::GenerateLattice { .. } => None,
        }
    }

    fn import(policy: Option<Policy<'a>>, key: &'a [u8], private: &'a [u8]) -> Result<Self, Error> {
        let (&algorithm, public) = key.split_first().ok_or(Error::Malformed)?;
        let algorithm = Algorithm::try_from(algorithm)?;
        let terms = new_terms(policy, algorithm)?;
        let (request, private_len) = match algorithm.family() {
            Family::RsaCrt | Family::RsaPlain => {
                let public = Public::parse(algorithm, public)?;
                (Self::Import { public, private, terms }, public.private_len())
            }
            Family::Curve(curve) => {
                let claimed =
                    (!public.is_empty()).then(|| Point::parse(curve, public)).transpose()?;
                (Self::ImportOnCurve { curve, private, claimed, terms }, curve.private_len())
            }
            Family::Secret(secret) => {
                let claimed =
                    (!public.is_empty()).then(|| Description::parse(secret, public)).transpose()?;
                let request = Self::ImportSecret { secret, private, claimed, terms };
                let fits = secret.lengths().contains(&private.len());
                return fits.then_some(request).ok_or(Error::Unsupported);
            }
            Family::Lattice(lattice) => {
                let claimed = (!public.is_empty())
                    .then(|| lattice::PublicKey::parse(lattice, public))
                    .transpose()?;
                (Self::ImportLattice { lattice, seed: private, claimed, terms }, lattice.seed_len())
            }
        };
        (private.len() == private_len).then_some(request).ok_or(Error::Malformed)
    }

    fn generate(policy: Option<Policy<'a>>, key: &[u8], size: &[u8]) -> Result<Self, Error> {
        let &[algorithm] = key else {
            return Err(Error::Malformed);
        };
        let bits = size.try_into().map(u16::from_le_bytes).map_err(|_| Error::Malformed);
        let algorithm = Algorithm::try_from(algorithm)?;
        let terms = new_terms(policy, algorithm)?;
        match algorithm.family() {
            Family::RsaCrt => {
                let bits = usize::from(bits?);
                let request = Self::GenerateRsa { bits, terms };
                let is_trial = bits == rsa::TRIAL_BITS && terms.is_some();
                (is_trial || rsa::GENERATED_BITS.contains(&bits))
                    .then_some(request)
                    .ok_or(Error::Unsupported)
            }
            Family::RsaPlain => bits.and(Err(Error::Unsupported)),
            Family::Curve(curve) => size
                .is_empty()
                .then_some(Self::GenerateOnCurve { curve, terms })
                .ok_or(Error::Malformed),
            Family::Secret(secret) => {
                let bits = if size.is_empty() { 8 * secret.usual_len() } else { bits?.into() };
                (bits % 8 == 0 && secret.lengths().contains(&(bits / 8)))
                    .then_some(Self::GenerateSecret { secret, len: bits / 8, terms })
                    .ok_or(Error::Unsupported)
            }
            Family::Lattice(lattice) => size
                .is_empty()
                .then_some(Self::GenerateLattice { lattice, terms })
                .ok_or(Error::Malformed),
        }
    }

    fn ecdsa(key: WrappedKey<'a>, digest: &'a [u8]) -> Result<Self, Error> {
        let curve = key.public.point()?.curve();
        if !matches!(curve.descriptor().signing, Some(Signing::Ecdsa { .. })) {
            return Err(Error::WrongKeyType);
        }
        if digest.is_empty() {
            return Err(Error::InputOutOfRange);
        }
        // If the order does not fill its bytes, the backend drops the remaining bits.
        Ok(Self::Ecdsa { key, curve, digest: &digest[..digest.len().min(curve.element_len())] })
    }

    fn eddsa(key: WrappedKey<'a>, message: &'a [u8]) -> Result<Self, Error> {
        let public = key.public.point()?;
        let signs = public.curve().descriptor().signing == Some(Signing::Ed25519);
        signs.then_some(Self::Eddsa { key, public, message }).ok_or(Error::WrongKeyType)
    }

    fn derive(key: WrappedKey<'a>, peer: &'a [u8]) -> Result<Self, Error> {
        let curve = key.public.point()?.curve();
        if !curve.descriptor().derives {
            return Err(Error::WrongKeyType);
        }
        Ok(Self::Derive { key, peer: Point::parse(curve, peer)? })
    }

    fn ml_dsa(key: WrappedKey<'a>, mu: &'a [u8]) -> Result<Self, Error> {
        let public = key.public.lattice()?;
        public.lattice().dsa().ok_or(Error::WrongKeyType)?;
        Ok(Self::MlDsa { key, public, mu: mu.try_into().map_err(|_| Error::InputOutOfRange)? })
    }

    fn decapsulate(key: WrappedKey<'a>, ciphertext: &'a [u8]) -> Result<Self, Error> {
        let public = key.public.lattice()?;
        let kem = public.lattice().kem().ok_or(Error::WrongKeyType)?;
        (ciphertext.len() == kem.ciphertext_len())
            .then_some(Self::Decapsulate { key, public, ciphertext })
            .ok_or(Error::InputOutOfRange)
    }

    /// `claim` reads what follows the number.
    fn rsa_private(
        key: WrappedKey<'a>,
        input: &'a [u8],
        claim: fn(&'a [u8]) -> Result<Claim<'a>, Error>,
    ) -> Result<Self, Error> {
        let modulus = key.public.rsa()?.modulus();
        let fields = input.split_at_checked(modulus.len()).filter(|&(input, _)| input < modulus);
        let (input, rest) = fields.ok_or(Error::InputOutOfRange)?;
        Ok(Self::RsaPrivate { key, input, claim: claim(rest)? })
    }

    fn restrict(key: WrappedKey<'a>, policy: &'a [u8]) -> Result<Self, Error> {
        let (policy, []) = Policy::split(policy)? else { return Err(Error::Malformed) };
        let policy = policy.suiting(key.public.encoding().0.descriptor())?;
        let terms =
            key.terms.map_or(Terms::of_unknown_origin(policy), |old| Terms { policy, ..old });
        Ok(Self::Restrict { key, terms })
    }
}

/// The terms of a new key. The gate fills in its origin and the time.
fn new_terms(policy: Option<Policy<'_>>, algorithm: Algorithm) -> Result<Option<Terms<'_>>, Error> {
    policy
        .map(|policy| policy.suiting(algorithm.descriptor()).map(Terms::of_unknown_origin))
        .transpose()
}
