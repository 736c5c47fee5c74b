//! Public keys: their encodings, and verification.

use crate::{armour, curve, rsa, Error, KeyType, Result, Scheme};

use pkcs1::der::asn1::{AnyRef, BitStringRef};
use pkcs1::der::{self, Decode, Encode};
use pkcs1::{RsaPublicKey, UintRef};
use pkcs8::SubjectPublicKeyInfoRef;
use ssh_key::public::{self as ssh, KeyData};
use ssh_key::Mpint;
use tinkey_core::curve::Curve;
use tinkey_core::key::Public;

const LABEL: &str = "PUBLIC KEY";

/// The public half of a [`Key`](crate::Key), or a peer's. Using it needs neither device nor vault.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey(pub(crate) Kind);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Rsa(rsa::Public),
    Curve(curve::Public),
}

impl PublicKey {
    pub(crate) fn new(public: Public<'_>) -> Self {
        Self(match public {
            Public::RsaCrt(key) | Public::RsaPlain(key) => Kind::Rsa(rsa::Public::new(key)),
            Public::Curve(point) => Kind::Curve(curve::Public::new(point)),
        })
    }

    /// Reads a SubjectPublicKeyInfo, as PEM or DER.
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
        if info.algorithm.oid == pkcs1::ALGORITHM_OID {
            let key = pkcs1::RsaPublicKeyRef::from_der(bytes).map_err(malformed)?;
            let mut buffer = [0; tinkey_core::rsa::MAX_PUBLIC_LEN];
            let (n, e) = (key.modulus.as_bytes(), key.public_exponent.as_bytes());
            let key = tinkey_core::rsa::PublicKey::encode(&mut buffer, n, e)
                .map_err(|_| Error::PublicKey("it is no RSA key of 1024 to 4096 bits"))?;
            return Ok(Self(Kind::Rsa(rsa::Public::new(key))));
        }
        let curve = curve::identify(&info.algorithm).map_err(|name| {
            Error::Unsupported(format!("the public key's algorithm is {name}, which tinkey lacks"))
        })?;
        Self::from_point(KeyType::on(curve), bytes)
    }

    /// Takes a point as [`PublicKey::point`] gives it or, on P-256 and P-384, compressed. Whether
    /// it is on the curve may show only when it is used.
    pub fn from_point(key_type: KeyType, point: &[u8]) -> Result<Self> {
        let curve = key_type.curve().ok_or(key_type.cannot("be made from a point"))?;
        Ok(Self(Kind::Curve(curve::Public::parse(curve, point)?)))
    }

    /// The algorithm and size.
    pub fn key_type(&self) -> KeyType {
        match &self.0 {
            Kind::Rsa(key) => KeyType::Rsa { bits: key.bits },
            Kind::Curve(key) => KeyType::on(key.curve),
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
        match &self.0 {
            Kind::Rsa(_) => None,
            Kind::Curve(key) => Some(&key.point),
        }
    }

    fn rsa(&self) -> Option<&rsa::Public> {
        match &self.0 {
            Kind::Rsa(key) => Some(key),
            Kind::Curve(_) => None,
        }
    }

    /// Checks the signature of a message. A wrong one is [`Error::BadSignature`].
    pub fn verify(&self, scheme: Scheme, message: &[u8], signature: &[u8]) -> Result<()> {
        self.verify_input(scheme, &scheme.input(message), signature)
    }

    /// As [`PublicKey::verify`], given the message's digest.
    pub fn verify_digest(&self, scheme: Scheme, digest: &[u8], signature: &[u8]) -> Result<()> {
        scheme.check_takes_digest()?;
        self.verify_input(scheme, digest, signature)
    }

    fn verify_input(&self, scheme: Scheme, input: &[u8], signature: &[u8]) -> Result<()> {
        scheme.check(self.key_type(), input)?;
        match &self.0 {
            Kind::Rsa(key) => rsa::signing::verify(key, scheme, input, signature),
            Kind::Curve(key) => curve::signing::verify(key, scheme, input, signature),
        }
    }

    /// The SubjectPublicKeyInfo, as DER.
    pub fn to_der(&self) -> Vec<u8> {
        let encode = || -> der::Result<_> {
            let (algorithm, key) = match &self.0 {
                Kind::Rsa(key) => {
                    let modulus = UintRef::new(&key.modulus)?;
                    let public_exponent = UintRef::new(&key.exponent)?;
                    (pkcs1::ALGORITHM_ID, RsaPublicKey { modulus, public_exponent }.to_der()?)
                }
                Kind::Curve(key) => (curve::algorithm(key.curve), key.point.clone()),
            };
            let subject_public_key = BitStringRef::from_bytes(&key)?;
            SubjectPublicKeyInfoRef { algorithm, subject_public_key }.to_der()
        };
        encode().expect("a key of 4096 bits is far below DER's limit on lengths")
    }

    /// The SubjectPublicKeyInfo, as PEM.
    pub fn to_pem(&self) -> String {
        armour::pem(LABEL, self.to_der())
    }

    /// The key as in `authorized_keys`, without a comment or a line end. SSH has no form for X25519
    /// and K-163.
    pub fn to_openssh(&self) -> Result<String> {
        let encode = || -> ssh_key::Result<_> {
            let data: KeyData = match &self.0 {
                Kind::Rsa(key) => {
                    let [e, n] = [&key.exponent, &key.modulus].map(|x| Mpint::from_bytes(x));
                    ssh::RsaPublicKey::new(e?, n?)?.into()
                }
                Kind::Curve(curve::Public { curve, point }) => match curve {
                    Curve::P256 | Curve::P384 => {
                        ssh::EcdsaPublicKey::from_sec1_bytes(point)?.into()
                    }
                    Curve::Ed25519 => ssh::Ed25519PublicKey::try_from(&point[..])?.into(),
                    Curve::X25519 | Curve::K163 => return Err(ssh_key::Error::AlgorithmUnknown),
                },
            };
            ssh::PublicKey::from(data).to_openssh()
        };
        encode().map_err(|_| self.key_type().cannot("be used in SSH"))
    }
}
