//! Public keys: their encodings, and verification.

use crate::{armour, curve, lattice, rsa, Error, KeyType, Mu, Padding, Result, Scheme};

use pkcs1::der::asn1::{AnyRef, BitStringRef};
use pkcs1::der::oid::db::rfc5912::ID_RSASSA_PSS;
use pkcs1::der::{self, Decode, Encode, Tag, Tagged};
use pkcs1::{RsaPublicKey, UintRef};
use pkcs8::{AlgorithmIdentifierRef, ObjectIdentifier, SubjectPublicKeyInfoRef};
use ssh_key::public::{self as ssh, KeyData};
use ssh_key::Mpint;
use std::borrow::Cow;
use tinkey_core::descriptor::{Shape, Signing};
use tinkey_core::key::Public;
use tinkey_core::lattice::MU_LEN;
use tinkey_core::secret::Secret;
use zeroize::Zeroizing;

const LABEL: &str = "PUBLIC KEY";

/// The public half of a [`Key`](crate::Key), or a peer's. Using it needs neither device nor vault.
///
/// A [secret key](KeyType::is_secret) has no public half. What [`Key::public_key`](crate::Key::public_key)
/// gives for one only names its type and tells it from other keys, and can do nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey(Numbers);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Numbers {
    Rsa(rsa::Public),
    Curve(curve::Public),
    /// The type of a secret key, and the public part of its file.
    Secret(Secret, Vec<u8>),
    Lattice(lattice::Public),
}

/// A public key, together with a way of signing that suits it.
pub(crate) enum Method<'a> {
    Rsa(&'a rsa::Public, rsa::signing::Encoding),
    Ecdsa(&'a curve::Public, curve::signing::Encoding),
    Ed25519(&'a curve::Public),
    MlDsa(&'a lattice::Public),
}

impl PublicKey {
    pub(crate) fn new(public: Public<'_>) -> Self {
        Self(match public {
            Public::RsaCrt(key) | Public::RsaPlain(key) => Numbers::Rsa(rsa::Public::new(key)),
            Public::Curve(point) => Numbers::Curve(curve::Public::new(point)),
            Public::Secret(key) => Numbers::Secret(key.secret(), key.as_bytes().into()),
            Public::Lattice(key) => Numbers::Lattice(lattice::Public::new(key)),
        })
    }

    /// Reads a SubjectPublicKeyInfo, as PEM or DER. An RSA-PSS key is read as an RSA key.
    pub fn parse(file: &[u8]) -> Result<Self> {
        if AnyRef::from_der(file).is_ok() {
            return Self::from_der(file);
        }
        armour::refuse_utf16(file)?;
        let blocks = armour::blocks(file).map_err(Error::PublicKey)?;
        match blocks.iter().filter(|block| block.tag() == LABEL).collect::<Vec<_>>()[..] {
            [block] => Self::from_der(block.contents()),
            [] if blocks.is_empty() => Err(Error::PublicKey("it is neither whole PEM nor DER")),
            [] => Err(Error::PublicKey(
                "the file holds something else: see `openssl pkey -pubout` or `openssl x509 -pubkey`",
            )),
            _ => Err(Error::PublicKey("the file holds several")),
        }
    }

    fn from_der(der: &[u8]) -> Result<Self> {
        let malformed = |_| Error::PublicKey("it is not a valid SubjectPublicKeyInfo");
        let info = SubjectPublicKeyInfoRef::from_der(der).map_err(malformed)?;
        let bytes = info.subject_public_key.as_bytes().ok_or(Error::InvalidPoint)?;
        if [rsa::ALGORITHM.oid, ID_RSASSA_PSS].contains(&info.algorithm.oid) {
            let fields = Vec::<AnyRef<'_>>::from_der(bytes).map_err(malformed)?;
            let [n, e] =
                unsigned(&fields).ok_or(Error::PublicKey("it is not a valid RSAPublicKey"))?;
            let mut buffer = [0; tinkey_core::rsa::MAX_PUBLIC_LEN];
            let (n, e) = (n.as_bytes(), e.as_bytes());
            let key = tinkey_core::rsa::PublicKey::encode(&mut buffer, n, e)
                .map_err(|_| Error::PublicKey("it is no RSA key of 1024 to 4096 bits"))?;
            return Ok(Self(Numbers::Rsa(rsa::Public::new(key))));
        }
        if let Some(set) = lattice::identify(&info.algorithm) {
            return Self::from_encoded(KeyType::of_lattice(set), bytes);
        }
        let curve = curve::identify(&info.algorithm).map_err(|name| {
            Error::Unsupported(format!("the public key's algorithm is {name}, which tinkey lacks"))
        })?;
        Self::from_point(KeyType::on(curve), bytes)
    }

    /// Takes a point as [`PublicKey::point`] gives it or, on a prime curve such as P-256,
    /// compressed. Whether it is on the curve may show only when it is used.
    pub fn from_point(key_type: KeyType, point: &[u8]) -> Result<Self> {
        let curve = key_type.kind().curve().ok_or(key_type.cannot("be made from a point"))?;
        Ok(Self(Numbers::Curve(curve::Public::parse(curve, point)?)))
    }

    /// Takes a key of ML-DSA or ML-KEM as [`PublicKey::encoded`] gives it.
    pub fn from_encoded(key_type: KeyType, encoded: &[u8]) -> Result<Self> {
        let set = key_type.kind().lattice().ok_or(key_type.cannot("be made from such bytes"))?;
        Ok(Self(Numbers::Lattice(lattice::Public::parse(set, encoded)?)))
    }

    /// The algorithm and size.
    pub fn key_type(&self) -> KeyType {
        match &self.0 {
            Numbers::Rsa(key) => KeyType::Rsa { bits: key.bits },
            Numbers::Curve(key) => KeyType::on(key.curve),
            Numbers::Secret(secret, _) => KeyType::of_secret(*secret),
            Numbers::Lattice(key) => KeyType::of_lattice(key.lattice),
        }
    }

    /// An RSA key's modulus, big-endian without leading zeros.
    pub fn modulus(&self) -> Option<&[u8]> {
        self.rsa().map(|key| &key.modulus[..])
    }

    /// An RSA key's public exponent, big-endian without leading zeros.
    pub fn exponent(&self) -> Option<&[u8]> {
        self.rsa().map(|key| &key.exponent[..])
    }

    /// The point of a key on a curve: SEC 1's uncompressed form, or the 32 bytes of a 25519 key.
    pub fn point(&self) -> Option<&[u8]> {
        self.on_curve().map(|key| &key.point[..])
    }

    /// A key of ML-DSA or ML-KEM, in the encoding of FIPS 204 or FIPS 203.
    pub fn encoded(&self) -> Option<&[u8]> {
        self.lattice().map(|key| &key.encoded[..])
    }

    fn lattice(&self) -> Option<&lattice::Public> {
        match &self.0 {
            Numbers::Rsa(_) | Numbers::Curve(_) | Numbers::Secret(..) => None,
            Numbers::Lattice(key) => Some(key),
        }
    }

    pub(crate) fn on_curve(&self) -> Option<&curve::Public> {
        match &self.0 {
            Numbers::Rsa(_) | Numbers::Secret(..) | Numbers::Lattice(_) => None,
            Numbers::Curve(key) => Some(key),
        }
    }

    fn rsa(&self) -> Option<&rsa::Public> {
        match &self.0 {
            Numbers::Rsa(key) => Some(key),
            Numbers::Curve(_) | Numbers::Secret(..) | Numbers::Lattice(_) => None,
        }
    }

    /// Encrypts a message to an RSA key, for [`Hsm::decrypt`](crate::Hsm::decrypt).
    pub fn encrypt(&self, padding: &Padding, message: &[u8]) -> Result<Vec<u8>> {
        let key_type = self.key_type();
        let action = if key_type.is_secret() { "encrypt with RSA" } else { "encrypt" };
        rsa::encryption::encrypt(self.rsa().ok_or(key_type.cannot(action))?, padding, message)
    }

    /// Makes a secret of 32 bytes for a key of ML-KEM. Returns the ciphertext, from which
    /// [`Hsm::decapsulate`](crate::Hsm::decapsulate) recovers the secret, and then the secret.
    pub fn encapsulate(&self) -> Result<(Vec<u8>, Zeroizing<Vec<u8>>)> {
        let result = self.lattice().and_then(lattice::Public::encapsulate);
        result.ok_or(self.key_type().cannot("encapsulate"))?
    }

    /// Checks the signature of a message. A wrong one is [`Error::BadSignature`]. With ML-DSA that
    /// takes up to about 100 KiB of stack.
    pub fn verify(&self, scheme: Scheme, message: &[u8], signature: &[u8]) -> Result<()> {
        self.verify_input(scheme, &self.input(scheme, message)?, signature)
    }

    /// As [`PublicKey::verify`], given the message's digest.
    pub fn verify_digest(&self, scheme: Scheme, digest: &[u8], signature: &[u8]) -> Result<()> {
        scheme.check_takes_digest()?;
        self.verify_input(scheme, digest, signature)
    }

    fn verify_input(&self, scheme: Scheme, input: &[u8], signature: &[u8]) -> Result<()> {
        match self.method(scheme, input)? {
            Method::Rsa(key, encoding) => rsa::signing::verify(key, encoding, input, signature),
            Method::Ecdsa(key, encoding) => {
                curve::signing::verify_ecdsa(key, encoding, input, signature)
            }
            Method::Ed25519(key) => curve::signing::verify_ed25519(key, input, signature),
            Method::MlDsa(key) => key.verify(input, signature),
        }
    }

    /// What is signed for `message`. That is its digest if the scheme hashes, and otherwise itself.
    pub(crate) fn input<'a>(&self, scheme: Scheme, message: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        if scheme == Scheme::MlDsa {
            let mut mu = Mu::new(self, &[])?;
            mu.update(message);
            return Ok(mu.finish().to_vec().into());
        }
        Ok(scheme.hash().map_or(message.into(), |hash| hash.digest(&[message]).into()))
    }

    fn begin_mu(&self, is_prehashed: bool, context: &[u8]) -> Result<Mu> {
        let mu = self.lattice().and_then(|key| key.begin_mu(is_prehashed, context));
        mu.ok_or(self.key_type().cannot("make ML-DSA signatures"))?
    }

    /// Checks that this key may sign `input` by `scheme`, and says how that is done.
    pub(crate) fn method(&self, scheme: Scheme, input: &[u8]) -> Result<Method<'_>> {
        use {curve::signing::Encoding as Ecdsa, rsa::signing::Encoding as Rsa};
        let key_type = self.key_type();
        let signing = key_type.descriptor().signing;
        let rsa = |encoding| {
            let method = self.rsa().map(|key| Method::Rsa(key, encoding));
            method.ok_or(key_type.cannot("make RSA signatures"))
        };
        let ecdsa = |encoding| {
            let key = self.on_curve().filter(|_| matches!(signing, Some(Signing::Ecdsa { .. })));
            let method = key.map(|key| Method::Ecdsa(key, encoding));
            method.ok_or(key_type.cannot("make ECDSA signatures"))
        };
        let method = match scheme {
            Scheme::Pkcs1v15(hash) => rsa(Rsa::Pkcs1v15(hash)),
            Scheme::Pkcs1v15Raw => rsa(Rsa::DigestInfo),
            Scheme::Pss(hash) => rsa(Rsa::Pss(hash, None)),
            Scheme::PssWithSalt(hash, salt_len) => rsa(Rsa::Pss(hash, Some(salt_len))),
            Scheme::RsaRaw => rsa(Rsa::Raw),
            Scheme::Ecdsa(_) => ecdsa(Ecdsa::Der),
            Scheme::EcdsaRaw => ecdsa(Ecdsa::Fixed),
            Scheme::Ed25519 => {
                let key = self.on_curve().filter(|_| signing == Some(Signing::Ed25519));
                key.map(Method::Ed25519).ok_or(key_type.cannot("make Ed25519 signatures"))
            }
            Scheme::MlDsa => {
                let key = self.lattice().filter(|_| signing == Some(Signing::MlDsa));
                key.map(Method::MlDsa).ok_or(key_type.cannot("make ML-DSA signatures"))
            }
        }?;
        scheme.check_input(input).map(|()| method)
    }

    /// The SubjectPublicKeyInfo, as DER. For a secret key it holds the length and the identifier in
    /// place of a key, and [`PublicKey::parse`] refuses it.
    pub fn to_der(&self) -> Vec<u8> {
        let encode = || -> der::Result<_> {
            let (algorithm, key) = match &self.0 {
                Numbers::Rsa(key) => {
                    let modulus = UintRef::new(&key.modulus)?;
                    let public_exponent = UintRef::new(&key.exponent)?;
                    (rsa::ALGORITHM, RsaPublicKey { modulus, public_exponent }.to_der()?)
                }
                Numbers::Curve(key) => (curve::algorithm(key.curve), key.point.clone()),
                Numbers::Lattice(key) => (lattice::algorithm(key.lattice), key.encoded.clone()),
                Numbers::Secret(secret, description) => {
                    let oid = ObjectIdentifier::new(secret.descriptor().oid)?;
                    (AlgorithmIdentifierRef { oid, parameters: None }, description.clone())
                }
            };
            let subject_public_key = BitStringRef::from_bytes(&key)?;
            SubjectPublicKeyInfoRef { algorithm, subject_public_key }.to_der()
        };
        encode().expect("every key is far below DER's limit on lengths")
    }

    /// The SubjectPublicKeyInfo, as PEM.
    pub fn to_pem(&self) -> String {
        armour::pem(LABEL, self.to_der())
    }

    /// The key as in `authorized_keys`, without a comment or a line end. It fails for a type that
    /// SSH has no name for, such as X25519.
    pub fn to_openssh(&self) -> Result<String> {
        let key_type = self.key_type();
        // The library tells ECDSA curves apart by the length of a point alone, so it could mistake
        // one curve for another. The name in the table decides.
        self.to_ssh()
            .filter(|data| Some(data.algorithm().as_str()) == key_type.descriptor().ssh)
            .and_then(|data| ssh::PublicKey::from(data).to_openssh().ok())
            .ok_or(key_type.cannot("be used in SSH"))
    }

    fn to_ssh(&self) -> Option<KeyData> {
        Some(match &self.0 {
            Numbers::Rsa(key) => {
                let [e, n] = [&key.exponent, &key.modulus].map(|x| Mpint::from_bytes(x).ok());
                ssh::RsaPublicKey::new(e?, n?).ok()?.into()
            }
            Numbers::Curve(curve::Public { curve, point }) => match curve.shape() {
                Shape::Weierstrass(_) => ssh::EcdsaPublicKey::from_sec1_bytes(point).ok()?.into(),
                Shape::Edwards25519 => ssh::Ed25519PublicKey::try_from(&point[..]).ok()?.into(),
                Shape::Montgomery25519 | Shape::Koblitz163 => return None,
            },
            Numbers::Secret(..) | Numbers::Lattice(_) => return None,
        })
    }
}

impl Mu {
    /// Begins μ for a message that `key` is to sign or verify.
    pub fn new(key: &PublicKey, context: &[u8]) -> Result<Self> {
        key.begin_mu(false, context)
    }

    /// Gives μ for HashML-DSA, which signs the `digest` of a message. `hash` is the object identifier of
    /// a function of SHA-2, SHA-3 or SHAKE, as DER with its tag and length.
    ///
    /// A signature is no stronger than that hash. FIPS 204 asks for a digest of at least 32 bytes with
    /// ML-DSA-44, 48 with ML-DSA-65 and 64 with ML-DSA-87. Shorter ones are taken, as PKCS#11 has them.
    pub fn of_digest(
        key: &PublicKey,
        context: &[u8],
        hash: &[u8],
        digest: &[u8],
    ) -> Result<[u8; MU_LEN]> {
        let unknown = || Error::Unsupported("HashML-DSA takes only SHA-2, SHA-3 and SHAKE".into());
        Error::check_length("digest", digest, lattice::digest_len(hash).ok_or_else(unknown)?)?;
        let mut mu = key.begin_mu(true, context)?;
        mu.update(hash);
        mu.update(digest);
        Ok(mu.finish())
    }
}

/// Reads `N` INTEGERs as OpenSSL reads those of an RSA key. Some writers pad them to a fixed width, and
/// others leave out the zero byte that keeps them from being negative.
pub fn unsigned<'a, const N: usize>(fields: &[AnyRef<'a>]) -> Option<[UintRef<'a>; N]> {
    let numbers = fields
        .iter()
        .map(|field| UintRef::new(field.value()).ok().filter(|_| field.tag() == Tag::Integer));
    numbers.collect::<Option<Vec<_>>>()?.try_into().ok()
}
