//! What follows from a curve's entry in the table of algorithms, and the encodings of its points.

use crate::descriptor::{bit_length, Shape, Signing};
use crate::Error;

pub use crate::algorithms::Curve;
pub use crate::descriptor::Parameters;

/// Checks a condition for every curve, at compile time. The body may use `assert!`.
#[macro_export]
macro_rules! for_every_curve {
    (|$curve:ident| $body:expr) => {
        const _: () = {
            let mut index = 0;
            while index < $crate::curve::Curve::ALL.len() {
                let $curve = $crate::curve::Curve::ALL[index];
                $body;
                index += 1;
            }
        };
    };
}

/// The longest [`Curve::element_len`].
pub const MAX_ELEMENT_LEN: usize = {
    let (mut longest, mut index) = (0, 0);
    while index < Curve::ALL.len() {
        if Curve::ALL[index].element_len() > longest {
            longest = Curve::ALL[index].element_len();
        }
        index += 1;
    }
    longest
};
/// The longest [`Curve::point_len`].
pub const MAX_POINT_LEN: usize = 1 + 2 * MAX_ELEMENT_LEN;
/// The first byte of an uncompressed point in SEC 1.
pub const UNCOMPRESSED: u8 = 4;
/// K-163's field is the polynomials over GF(2) modulo x^163 plus this one: x^7 + x^6 + x^3 + 1.
pub const K163_REDUCTION: u64 = 0xc9;

/// How many bits a random number must have beyond the order, so that its remainder is as good as
/// uniform. Private keys and ECDSA's nonces are such remainders.
pub const SPARE_DRAW_BITS: usize = 128;
/// That random number is made of digests of SHA-512, and the private part of a key of as many bytes.
pub const DIGEST_LEN: usize = 64;

for_every_curve!(|curve| {
    let (Parameters { shape, field_size, coefficient, base: [x, y], .. }, len) =
        (curve.parameters(), curve.element_len());
    assert!(
        field_size.len() == len && coefficient.len() == len && x.len() == len,
        "a curve's constants are equally long"
    );
    assert!(y.len() == len || matches!(shape, Shape::Montgomery25519), "the base point has a y");
    assert!(
        curve.order_bits() + SPARE_DRAW_BITS <= 8 * curve.private_len(),
        "a draw is wide enough for the order, or else keys and nonces would be biased"
    );
    match curve.descriptor().signing {
        Some(Signing::Ecdsa { .. }) => {
            assert!(matches!(shape, Shape::Weierstrass(_)), "ECDSA takes a Weierstrass curve");
            assert!(curve.order_bits().div_ceil(8) == len, "the order has no leading zero byte");
        }
        Some(Signing::Ed25519) => assert!(matches!(shape, Shape::Edwards25519)),
        Some(Signing::Rsa | Signing::MlDsa) => panic!("no curve signs by RSA or ML-DSA"),
        None => {}
    }
    assert!(!curve.descriptor().decrypts, "no curve decrypts");
    assert!(
        !curve.descriptor().derives || !matches!(shape, Shape::Edwards25519),
        "there is no key agreement on an Edwards curve"
    );
});

impl Curve {
    /// The curve's equation.
    pub const fn shape(self) -> Shape {
        self.parameters().shape
    }

    /// The bytes of a coordinate, a scalar or a shared secret.
    pub const fn element_len(self) -> usize {
        self.parameters().order.len()
    }

    /// The length of the private part of a key: the scalar in little-endian, or for the two 25519
    /// curves the 32 bytes of their RFCs, and then zeros. Keys and nonces are drawn this long too.
    pub const fn private_len(self) -> usize {
        self.element_len().next_multiple_of(DIGEST_LEN)
    }

    /// The size of the base point's order, in bits.
    pub const fn order_bits(self) -> usize {
        bit_length(self.parameters().order)
    }

    /// The lowest 64 bits of the order. They tell curves apart, so code that binds a curve to a
    /// library's type compares them with the library's at compile time.
    pub const fn low_word_of_order(self) -> u64 {
        let (mut word, mut bytes) = (0, self.parameters().order);
        while let [byte, rest @ ..] = bytes {
            (word, bytes) = (word << 8 | *byte as u64, rest);
        }
        word
    }

    /// The size of an element of the field, in bits.
    pub const fn field_bits(self) -> usize {
        let bits = bit_length(self.parameters().field_size);
        match self.shape() {
            Shape::Weierstrass(_) | Shape::Edwards25519 | Shape::Montgomery25519 => bits,
            // The size of a binary field is a power of two, which is one bit longer than any element.
            Shape::Koblitz163 => bits - 1,
        }
    }

    /// The strength in bits. The best known attack takes the square root of the order in steps, and
    /// standards round that figure to a multiple of 16 bits.
    pub const fn security_bits(self) -> usize {
        (self.order_bits() / 2 + 8) / 16 * 16
    }

    /// Whether points are written as in SEC 1, uncompressed. The others are written as in their RFC.
    pub const fn is_sec1(self) -> bool {
        match self.shape() {
            Shape::Weierstrass(_) | Shape::Koblitz163 => true,
            Shape::Edwards25519 | Shape::Montgomery25519 => false,
        }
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
