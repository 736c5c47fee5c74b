//! The elliptic curves, their parameters, and the encodings of their points.

use crate::Error;

/// A curve, together with the way its keys are used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Curve {
    /// NIST P-256, for ECDSA and ECDH.
    P256,
    /// NIST P-384, for ECDSA and ECDH.
    P384,
    /// Ed25519 signatures (RFC 8032).
    Ed25519,
    /// X25519 key agreement (RFC 7748).
    X25519,
    /// NIST K-163 (sect163k1), for ECDH. Too small for new keys.
    K163,
}

/// The constants of a curve, each big-endian in [`Curve::element_len`] bytes.
#[derive(Debug)]
#[non_exhaustive]
pub struct Parameters {
    /// The number of elements of the field: a prime, or 2^163.
    pub field_size: &'static [u8],
    /// The prime order of the base point.
    pub order: &'static [u8],
    /// b of y² = x³ - 3x + b or of y² + xy = x³ + x² + b; d of -x² + y² = 1 + dx²y²; or (A - 2) / 4
    /// of y² = x³ + Ax² + x.
    pub coefficient: &'static [u8],
    /// The base point's x and y. X25519 has no y.
    pub base: [&'static [u8]; 2],
}

/// The longest [`Curve::element_len`].
pub const MAX_ELEMENT_LEN: usize = 48;
/// The longest [`Curve::point_len`].
pub const MAX_POINT_LEN: usize = 1 + 2 * MAX_ELEMENT_LEN;
/// The length of the private part of a key: the scalar in little-endian, or for the two 25519
/// curves the 32 bytes of their RFCs, and then zeros.
pub const PRIVATE_LEN: usize = 64;
/// The first byte of an uncompressed point in SEC 1.
pub const UNCOMPRESSED: u8 = 4;

impl Curve {
    /// Every curve.
    pub const ALL: [Self; 5] = [Self::P256, Self::P384, Self::Ed25519, Self::X25519, Self::K163];

    /// The curve's constants.
    pub const fn parameters(self) -> &'static Parameters {
        match self {
            Self::P256 => &P256,
            Self::P384 => &P384,
            Self::Ed25519 => &ED25519,
            Self::X25519 => &X25519,
            Self::K163 => &K163,
        }
    }

    /// The bytes of a coordinate, a scalar or a shared secret.
    pub const fn element_len(self) -> usize {
        self.parameters().order.len()
    }

    /// Whether points are written as in SEC 1, uncompressed. The others are written as in their RFC.
    pub const fn is_sec1(self) -> bool {
        !matches!(self, Self::Ed25519 | Self::X25519)
    }

    /// The bytes of a public key.
    pub const fn point_len(self) -> usize {
        if self.is_sec1() {
            1 + 2 * self.element_len()
        } else {
            self.element_len()
        }
    }
}

/// A well-formed point: of the right length, and in SEC 1 with both coordinates in the field.
/// Whether it is on the curve is for a backend to find out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Point<'a> {
    curve: Curve,
    bytes: &'a [u8],
}

impl<'a> Point<'a> {
    /// Checks the encoding of a point.
    pub fn parse(curve: Curve, bytes: &'a [u8]) -> Result<Self, Error> {
        let point = Self { curve, bytes };
        let in_field = |coordinate: &[u8]| coordinate < curve.parameters().field_size;
        let well_formed = bytes.len() == curve.point_len()
            && point
                .coordinates()
                .is_none_or(|both| bytes[0] == UNCOMPRESSED && both.into_iter().all(in_field));
        well_formed.then_some(point).ok_or(Error::InvalidPoint)
    }

    /// The curve that it is meant for.
    pub fn curve(&self) -> Curve {
        self.curve
    }

    /// The encoding.
    pub fn as_bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// x and y in big-endian, if the curve [`Curve::is_sec1`].
    pub fn coordinates(&self) -> Option<[&'a [u8]; 2]> {
        self.curve.is_sec1().then(|| self.bytes[1..].split_at(self.curve.element_len()).into())
    }
}

/// Lower-case hexadecimal digits as `N` big-endian bytes.
const fn hex<const N: usize>(digits: &str) -> [u8; N] {
    let (digits, mut bytes, mut place) = (digits.as_bytes(), [0; N], 0);
    while place < digits.len() {
        let digit = digits[digits.len() - 1 - place];
        let value = if digit <= b'9' { digit - b'0' } else { digit - b'a' + 10 };
        bytes[N - 1 - place / 2] |= value << (place % 2 * 4);
        place += 1;
    }
    bytes
}

const P256: Parameters = Parameters {
    field_size: &hex::<32>("ffffffff00000001000000000000000000000000ffffffffffffffffffffffff"),
    order: &hex::<32>("ffffffff00000000ffffffffffffffffbce6faada7179e84f3b9cac2fc632551"),
    coefficient: &hex::<32>("5ac635d8aa3a93e7b3ebbd55769886bc651d06b0cc53b0f63bce3c3e27d2604b"),
    base: [
        &hex::<32>("6b17d1f2e12c4247f8bce6e563a440f277037d812deb33a0f4a13945d898c296"),
        &hex::<32>("4fe342e2fe1a7f9b8ee7eb4a7c0f9e162bce33576b315ececbb6406837bf51f5"),
    ],
};

const P384: Parameters = Parameters {
    field_size: &hex::<48>(
        "fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffe\
         ffffffff0000000000000000ffffffff",
    ),
    order: &hex::<48>(
        "ffffffffffffffffffffffffffffffffffffffffffffffffc7634d81f4372ddf\
         581a0db248b0a77aecec196accc52973",
    ),
    coefficient: &hex::<48>(
        "b3312fa7e23ee7e4988e056be3f82d19181d9c6efe8141120314088f5013875a\
         c656398d8a2ed19d2a85c8edd3ec2aef",
    ),
    base: [
        &hex::<48>(
            "aa87ca22be8b05378eb1c71ef320ad746e1d3b628ba79b9859f741e082542a38\
             5502f25dbf55296c3a545e3872760ab7",
        ),
        &hex::<48>(
            "3617de4a96262c6f5d9e98bf9292dc29f8f41dbd289a147ce9da3113b5f0b8c0\
             0a60b1ce1d7e819d7a431d7c90ea0e5f",
        ),
    ],
};

const ED25519: Parameters = Parameters {
    field_size: &hex::<32>("7fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffed"),
    order: &hex::<32>("1000000000000000000000000000000014def9dea2f79cd65812631a5cf5d3ed"),
    coefficient: &hex::<32>("52036cee2b6ffe738cc740797779e89800700a4d4141d8ab75eb4dca135978a3"),
    base: [
        &hex::<32>("216936d3cd6e53fec0a4e231fdd6dc5c692cc7609525a7b2c9562d608f25d51a"),
        &hex::<32>("6666666666666666666666666666666666666666666666666666666666666658"),
    ],
};

const X25519: Parameters =
    Parameters { coefficient: &hex::<32>("1db41"), base: [&hex::<32>("9"), &[]], ..ED25519 };

const K163: Parameters = Parameters {
    field_size: &hex::<21>("80000000000000000000000000000000000000000"),
    order: &hex::<21>("4000000000000000000020108a2e0cc0d99f8a5ef"),
    coefficient: &hex::<21>("1"),
    base: [
        &hex::<21>("2fe13c0537bbc11acaa07d793de4e6d5e5c94eee8"),
        &hex::<21>("289070fb05d38ff58321f2e800536d538ccdaa3d9"),
    ],
};

/// K-163's field is the polynomials over GF(2) modulo x^163 plus this one: x^7 + x^6 + x^3 + 1.
pub const K163_REDUCTION: u64 = 0xc9;
