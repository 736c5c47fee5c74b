//! The vocabulary in which an algorithm is described.
//!
//! Every other part of tinkey takes what it needs to know of an algorithm from its [`Descriptor`].
//! The enums here are exhaustive on purpose: code matches on them without a catch-all, so a new
//! variant does not compile until every such place has dealt with it.

/// What a type of key is called, and what it can do.
#[derive(Debug)]
pub struct Descriptor {
    /// The name in commands and settings, such as `p256`.
    pub name: &'static str,
    /// The name in sentences, such as `P-256`.
    pub title: &'static str,
    /// The object identifier, in dotted form: the curve's if its points are written as in SEC 1,
    /// and otherwise the algorithm's. That of a secret key names no particular mode or hash.
    pub oid: &'static str,
    /// How such keys sign, if they do.
    pub signing: Option<Signing>,
    /// Whether such keys decrypt.
    pub decrypts: bool,
    /// Whether such keys agree on a secret with a peer.
    pub derives: bool,
    /// What else they do, as bits of [`tinkey_abi::uses`]. These are the uses of secret keys, and
    /// ML-KEM's decapsulation, which counts as deriving.
    pub other_uses: u8,
    /// The name of the key's type in SSH, if it has one.
    pub ssh: Option<&'static str>,
    /// Whether it is too weak for new keys, and kept only for old ones.
    pub is_weak: bool,
    /// Whether the tsx and copker backends offer it.
    pub in_arena: bool,
}

/// A family of signature schemes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signing {
    /// RSA's private operation, on a block that the client has padded.
    Rsa,
    /// ECDSA, on a digest.
    Ecdsa {
        /// The hash that TLS, SSH and certificates pair with the curve.
        hash: Sha2,
        /// The number of that pair among TLS's signature schemes, if it has one.
        tls: Option<u16>,
        /// Whether s is always the smaller of the two that are valid, which are each other's negative.
        /// Bitcoin and Ethereum take no other.
        low_s: bool,
    },
    /// Ed25519, on a whole message.
    Ed25519,
    /// ML-DSA, on a hash of the public key, a context and the message.
    MlDsa,
}

/// A hash of the SHA-2 family.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sha2 {
    /// SHA-256.
    Sha256,
    /// SHA-384.
    Sha384,
    /// SHA-512.
    Sha512,
}

impl Sha2 {
    /// The bytes of a digest.
    pub const fn digest_len(self) -> usize {
        match self {
            Self::Sha256 => 32,
            Self::Sha384 => 48,
            Self::Sha512 => 64,
        }
    }
}

/// The equation of a curve, which decides the formulas that compute on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// y² = x³ + ax + b over a prime field. The number of points is prime.
    Weierstrass(CoefficientA),
    /// y² + xy = x³ + x² + b over GF(2^163), with b = 1. It has twice as many points as its base
    /// point generates.
    Koblitz163,
    /// -x² + y² = 1 + dx²y² modulo 2^255 - 19, used as in RFC 8032.
    Edwards25519,
    /// y² = x³ + Ax² + x modulo 2^255 - 19, used as in RFC 7748.
    Montgomery25519,
}

/// The values of a in [`Shape::Weierstrass`] that there are formulas for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CoefficientA {
    /// a = -3, as on NIST's prime curves.
    MinusThree,
    /// a = 0, as on the Koblitz curves over prime fields.
    Zero,
}

/// The mathematics of a curve. Each number is big-endian, and all are equally long.
#[derive(Debug)]
#[non_exhaustive]
pub struct Parameters {
    /// The equation.
    pub shape: Shape,
    /// The number of elements of the field: a prime, or 2^163.
    pub field_size: &'static [u8],
    /// The prime order of the base point.
    pub order: &'static [u8],
    /// The equation's b or d. On [`Shape::Montgomery25519`] it is (A - 2) / 4.
    pub coefficient: &'static [u8],
    /// The base point's x and y. [`Shape::Montgomery25519`] has no y.
    pub base: [&'static [u8]; 2],
}

/// The number of bits of a big-endian number, without its leading zeros.
pub const fn bit_length(mut number: &[u8]) -> usize {
    while let [0, rest @ ..] = number {
        number = rest;
    }
    match number {
        [] => 0,
        [first, ..] => 8 * number.len() - first.leading_zeros() as usize,
    }
}

/// Lower-case hexadecimal digits as `N` big-endian bytes.
pub(crate) const fn hex<const N: usize>(digits: &str) -> [u8; N] {
    let (digits, mut bytes, mut place) = (digits.as_bytes(), [0; N], 0);
    while place < digits.len() {
        let value = match digits[digits.len() - 1 - place] {
            digit @ b'0'..=b'9' => digit - b'0',
            digit @ b'a'..=b'f' => digit - b'a' + 10,
            _ => panic!("a constant has a character that is no hexadecimal digit"),
        };
        bytes[N - 1 - place / 2] |= value << (place % 2 * 4);
        place += 1;
    }
    bytes
}
