//! The curves, by OpenSSL.

use openssl::asn1::Asn1Object;
use openssl::bn::{BigNum, BigNumContext};
use openssl::derive::Deriver;
use openssl::ec::{EcGroup, EcKey, EcPoint, PointConversionForm};
use openssl::ecdsa::EcdsaSig;
use openssl::nid::Nid;
use openssl::pkey::{HasPublic, Id, PKey, Private};
use openssl::sign::Signer;
use tinkey_core::curve::Curve;
use tinkey_core::descriptor::Shape;

/// OpenSSL's number for the curve. It is found by the object identifier in the table of algorithms,
/// so a test fails if that entry's identifier and constants are of different curves.
fn nid(curve: Curve) -> Nid {
    Asn1Object::from_str(curve.descriptor().oid).unwrap().nid()
}

/// The group of a SEC 1 curve.
pub fn group(curve: Curve) -> EcGroup {
    EcGroup::from_curve_name(nid(curve)).unwrap()
}

/// A random key.
pub fn generate(curve: Curve) -> PKey<Private> {
    let key = match curve.shape() {
        Shape::Weierstrass(_) | Shape::Koblitz163 => {
            EcKey::generate(&group(curve)).and_then(PKey::from_ec_key)
        }
        Shape::Edwards25519 => PKey::generate_ed25519(),
        Shape::Montgomery25519 => PKey::generate_x25519(),
    };
    key.unwrap()
}

/// A point in uncompressed form.
pub fn encode(group: &EcGroup, point: &EcPoint) -> Vec<u8> {
    let mut context = BigNumContext::new().unwrap();
    point.to_bytes(group, PointConversionForm::UNCOMPRESSED, &mut context).unwrap()
}

/// A key pair.
pub struct Reference {
    /// As OpenSSL holds it.
    pub key: PKey<Private>,
    /// The public key, as requests encode it.
    pub public: Vec<u8>,
}

impl Reference {
    /// The key with this private part: a little-endian scalar, or 32 raw bytes and any padding.
    pub fn new(curve: Curve, private: &[u8]) -> Self {
        if !curve.is_sec1() {
            let id = Id::from_raw(nid(curve).as_raw());
            let key = PKey::private_key_from_raw_bytes(&private[..32], id).unwrap();
            return Self { public: key.raw_public_key().unwrap(), key };
        }
        let big_endian: Vec<u8> = private.iter().rev().copied().collect();
        let (group, scalar) = (group(curve), BigNum::from_slice(&big_endian).unwrap());
        let mut point = EcPoint::new(&group).unwrap();
        point.mul_generator2(&group, &scalar, &mut BigNumContext::new().unwrap()).unwrap();
        let key = EcKey::from_private_components(&group, &scalar, &point).unwrap();
        Self { key: key.try_into().unwrap(), public: encode(&group, &point) }
    }

    /// The secret shared with `peer`, which is not validated, unless OpenSSL gives none.
    pub fn derive(&self, peer: &PKey<impl HasPublic>) -> Option<Vec<u8>> {
        let mut deriver = Deriver::new(&self.key).unwrap();
        deriver.set_peer_ex(peer, false).unwrap();
        deriver.derive_to_vec().ok()
    }

    /// Whether `signature` is r and s of this key's ECDSA signature, each of full length.
    pub fn verifies(&self, digest: &[u8], signature: &[u8]) -> bool {
        let halves = <[_; 2]>::from(signature.split_at(self.public.len() / 2));
        let [r, s] = halves.map(|half| BigNum::from_slice(half).unwrap());
        let signature = EcdsaSig::from_private_components(r, s).unwrap();
        signature.verify(digest, &self.key.ec_key().unwrap()).unwrap()
    }

    /// The Ed25519 signature.
    pub fn sign(&self, message: &[u8]) -> Vec<u8> {
        Signer::new_without_digest(&self.key).unwrap().sign_oneshot_to_vec(message).unwrap()
    }
}
