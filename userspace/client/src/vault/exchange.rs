//! ECDH on P-256, as far as slots need it.

use crate::{random, Error, KeyType, PublicKey, Result};
use p256::elliptic_curve::ops::Invert;
use p256::elliptic_curve::point::AffineCoordinates;
use p256::elliptic_curve::sec1::ToSec1Point;
use p256::NonZeroScalar;
use zeroize::Zeroizing;

/// Has the holder of a slot do ECDH with a public key, and gives the 32 bytes of the result.
pub type Ask<'a> =
    &'a dyn Fn(&PublicKey) -> Result<Vec<u8>, Box<dyn std::error::Error + Send + Sync>>;

/// A point that is on the curve, and is not the neutral one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Point(p256::PublicKey);

impl Point {
    /// The length of SEC 1's uncompressed form.
    pub(super) const LEN: usize = 65;

    pub(super) fn parse(bytes: &[u8; Self::LEN]) -> Option<Self> {
        p256::PublicKey::from_sec1_bytes(bytes).ok().map(Self)
    }

    /// One of the two points with this x. Their multiples have the same x too, so either will do.
    pub(crate) fn with_x(x: &[u8; 32]) -> Option<Self> {
        const EVEN_Y: u8 = 2;
        p256::PublicKey::from_sec1_bytes(&[&[EVEN_Y], &x[..]].concat()).ok().map(Self)
    }

    pub(crate) fn from_answer(answer: &[u8]) -> Result<Self> {
        let wrong_length = Error::Length { what: "answer", expected: 32, actual: answer.len() };
        Self::with_x(answer.try_into().or(Err(wrong_length))?).ok_or(Error::AnswerOffCurve)
    }

    pub(super) fn from_public_key(key: &PublicKey) -> Result<Self> {
        let point = key.point().filter(|_| key.key_type() == KeyType::P256);
        let point = point.ok_or(Error::HolderKeyType(key.key_type()))?;
        p256::PublicKey::from_sec1_bytes(point).map(Self).or(Err(Error::InvalidPoint))
    }

    pub(crate) fn to_public_key(self) -> PublicKey {
        PublicKey::from_point(KeyType::P256, &self.to_bytes()).expect("the point is on the curve")
    }

    pub(super) fn to_bytes(self) -> Vec<u8> {
        self.0.to_sec1_point(false).as_bytes().into()
    }

    pub(crate) fn coordinates(self) -> tinkey_abi::Point {
        let point = self.0.as_affine();
        tinkey_abi::Point { x: point.x().into(), y: point.y().into() }
    }

    /// This point times the holder's key, or the negative of that. The holder gets a random multiple of the
    /// point, so that whoever sees its answer learns nothing. Call it within [`scrubbed`](crate::scrubbed).
    pub(super) fn times_key_of(self, holder: Ask<'_>) -> Result<Self> {
        let blind = Scalar::draw()?;
        // declassify: the challenge.
        let answer = holder(&blind.times(self).to_public_key()).map_err(Error::Holder)?;
        Ok(blind.inverse().times(Self::from_answer(&answer)?))
    }
}

/// A private key. It and its products leave copies on the stack: use it within [`scrubbed`](crate::scrubbed).
pub(super) struct Scalar(Zeroizing<NonZeroScalar>);

impl Scalar {
    pub(super) fn draw() -> Result<Self> {
        let mut bytes = Zeroizing::new([0; 32]);
        loop {
            random::fill(&mut *bytes)?;
            if let Some(scalar) = Self::from_bytes(&bytes) {
                return Ok(scalar);
            }
        }
    }

    /// Takes a big-endian number that is above 0 and below the curve's order.
    pub(super) fn from_bytes(bytes: &[u8; 32]) -> Option<Self> {
        NonZeroScalar::from_repr((*bytes).into()).into_option().map(Zeroizing::new).map(Self)
    }

    pub(super) fn public(&self) -> Point {
        Point(p256::PublicKey::from_secret_scalar(&self.0))
    }

    pub(super) fn times(&self, point: Point) -> Point {
        let product = (point.0.to_projective() * **self.0).to_affine();
        Point(p256::PublicKey::from_affine(product).expect("the curve's order is prime"))
    }

    fn inverse(&self) -> Self {
        Self(Zeroizing::new(Invert::invert(&*self.0)))
    }
}
