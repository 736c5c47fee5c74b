//! Slots and their holders, by OpenSSL.

use crate::curve::{encode, generate, group};
use crate::master::vault_of;
use openssl::bn::{BigNum, BigNumContext};
use openssl::ec::{EcKey, EcPoint};
use openssl::pkey::Private;
use openssl::sha::sha512;
use tinkey_core::curve::Curve::P256;
use tinkey_core::slot::{Point, Slot};
use tinkey_core::MasterKey;

/// One of the two points with this x.
pub fn lift(x: &[u8; 32]) -> Option<Point> {
    let compressed = [&[2], &x[..]].concat();
    let point = EcPoint::from_bytes(&group(P256), &compressed, &mut BigNumContext::new().unwrap());
    point.ok().map(|point| coordinates(&point))
}

fn coordinates(point: &EcPoint) -> Point {
    let bytes = encode(&group(P256), point);
    Point { x: bytes[1..33].try_into().unwrap(), y: bytes[33..].try_into().unwrap() }
}

/// The wrapping key of `slot`, as docs/formats.md describes it. The shared secret is big-endian.
pub fn wrapping_key(shared: &[u8; 32], slot: &Slot) -> [u8; 32] {
    let reversed: Vec<u8> = shared.iter().rev().copied().collect();
    let parts = [&reversed[..], b"tinkey slot", &slot.vault, &slot.point.x, &slot.point.y];
    *sha512(&parts.concat()).first_chunk().unwrap()
}

/// The owner of a P-256 key.
pub struct Holder(pub EcKey<Private>);

impl Holder {
    /// One with a random key.
    pub fn generate() -> Self {
        Self(generate(P256).ec_key().unwrap())
    }

    /// Its public key.
    pub fn point(&self) -> Point {
        coordinates(&self.0.public_key().to_owned(&group(P256)).unwrap())
    }

    /// Its private key times a point with this x.
    pub fn answer(&self, x: &[u8; 32]) -> Point {
        multiply(&self.0.private_key().to_owned().unwrap(), x)
    }

    /// A new slot for this holder.
    pub fn enrol(&self, master_key: &MasterKey) -> Slot {
        let (vault, point) = (vault_of(master_key), Self::generate().point());
        let slot = Slot { vault, point, ciphertext: *master_key };
        Slot { ciphertext: self.open(&slot), ..slot }
    }

    /// What `slot` holds, if it is this holder's.
    pub fn open(&self, slot: &Slot) -> MasterKey {
        let key = wrapping_key(&self.answer(&slot.point.x).x, slot);
        std::array::from_fn(|index| key[index] ^ slot.ciphertext[index])
    }
}

/// `scalar` times a point with this x.
pub fn multiply(scalar: &BigNum, x: &[u8; 32]) -> Point {
    let (group, context) = (&group(P256), &mut BigNumContext::new().unwrap());
    let point = EcPoint::from_bytes(group, &[&[2], &x[..]].concat(), context).unwrap();
    let mut product = EcPoint::new(group).unwrap();
    product.mul2(group, &point, scalar, context).unwrap();
    coordinates(&product)
}
