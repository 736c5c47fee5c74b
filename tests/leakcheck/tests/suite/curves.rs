//! Requests on the curves. OpenSSL checks each result, and works out all that may become public.

use crate::keys::{number, open, perform};
use openssl::bn::BigNum;
use openssl::sha::sha512;
use tinkey_abi::operation::{DERIVE, ECDSA_SIGN, EDDSA_SIGN, GENERATE, IMPORT};
use tinkey_core::curve::Curve;
use tinkey_core::descriptor::{Shape, Signing};
use tinkey_core::key::{Algorithm, WrappedKey};
use tinkey_core::Error;
use tinkey_leakcheck::Tracer;
use tinkey_oracle::curve::Reference;
use tinkey_oracle::little_endian;
use tinkey_registers::step::Routine::{self, IsZero, Reveal, Unwrap, Wrap};

/// Declassified results, as [`Tracer::declassified`] lists them.
pub type Results = Vec<(Routine, Vec<u8>)>;

pub fn verdict(routine: Routine, holds: bool) -> Results {
    vec![(routine, u32::from(holds).to_le_bytes().to_vec())]
}

#[track_caller]
pub fn assert_declassified(tracer: &Tracer<'_>, expected: &[Results]) {
    assert_eq!(tracer.declassified(), expected.concat());
}

fn from_big_endian(bytes: &[u8]) -> BigNum {
    BigNum::from_slice(bytes).unwrap()
}

fn from_little_endian(bytes: &[u8]) -> BigNum {
    from_big_endian(&bytes.iter().rev().copied().collect::<Vec<_>>())
}

/// The private part of a fixed key. Each `seed` gives another.
pub fn private_part(curve: Curve, seed: u8) -> Vec<u8> {
    let mut private = sha512(&[seed, curve as u8]).repeat(curve.private_len() / 64);
    private[if curve.is_sec1() { curve.order_bits() / 8 } else { 32 }..].fill(0);
    private
}

/// A key that the traced code has wrapped.
pub struct CurveKey {
    curve: Curve,
    private: Vec<u8>,
    reference: Reference,
    pub wrapped: Vec<u8>,
}

impl CurveKey {
    pub fn import(tracer: &mut Tracer<'_>, curve: Curve) -> Self {
        let (algorithm, private) = (Algorithm::from(curve) as u8, private_part(curve, 0));
        let wrapped = perform(tracer, IMPORT, &[algorithm], &private).unwrap();
        assert_eq!(open(&wrapped), private);
        Self::just_wrapped(tracer, curve, wrapped)
    }

    pub fn generate(tracer: &mut Tracer<'_>, curve: Curve) -> Self {
        let wrapped = perform(tracer, GENERATE, &[Algorithm::from(curve) as u8], &[]).unwrap();
        Self::just_wrapped(tracer, curve, wrapped)
    }

    fn just_wrapped(tracer: &Tracer<'_>, curve: Curve, wrapped: Vec<u8>) -> Self {
        let private = open(&wrapped);
        let key = Self { curve, reference: Reference::new(curve, &private), private, wrapped };
        let WrappedKey { public, tag, .. } = WrappedKey::parse(&key.wrapped).unwrap();
        assert_eq!(public.encoding().1, key.reference.public);
        let (tag, trial) = (vec![(Wrap, tag.to_vec())], verdict(Unwrap, true));
        assert_declassified(tracer, &[key.in_range(), key.public(), tag, trial, key.public()]);
        key
    }

    /// Numbers revealed together, each in whole tiles.
    fn reveal(&self, numbers: &[BigNum]) -> Results {
        let tiles =
            numbers.iter().flat_map(|number| little_endian(number, self.curve.private_len()));
        [vec![(Reveal, tiles.collect())], verdict(Reveal, true)].concat()
    }

    /// The verdicts on any valid key: in SEC 1 it is not zero, and it is below its bound.
    fn in_range(&self) -> Results {
        vec![verdict(IsZero, false); 1 + usize::from(self.curve.is_sec1())].concat()
    }

    /// What working out the public key reveals.
    fn public(&self) -> Results {
        let (public, len) = (&self.reference.public, self.curve.element_len());
        let x = |point: &[u8]| from_big_endian(&point[1..][..len]);
        match self.curve.shape() {
            Shape::Weierstrass(_) => self.reveal(&[x(public), from_big_endian(&public[1 + len..])]),
            Shape::Edwards25519 | Shape::Montgomery25519 => {
                self.reveal(&[from_little_endian(public)])
            }
            Shape::Koblitz163 => {
                let next = little_endian(&(&from_little_endian(&self.private) + &number(1)), len);
                let next = Reference::new(self.curve, &next).public;
                [self.reveal(&[x(public)]), self.reveal(&[x(&next)])].concat()
            }
        }
    }

    /// Each request that a key of this type serves.
    pub fn requests(&self) -> Vec<fn(&Self, &mut Tracer<'_>)> {
        type Request = fn(&CurveKey, &mut Tracer<'_>);
        let descriptor = self.curve.descriptor();
        let sign = descriptor.signing.map(|signing| -> Request {
            match signing {
                Signing::Ecdsa { .. } => |key, tracer| key.sign_digest(tracer, 48),
                Signing::Ed25519 => |key, tracer| key.sign_message(tracer, 100),
                Signing::Rsa | Signing::MlDsa => unreachable!("no curve signs so"),
            }
        });
        sign.into_iter().chain(descriptor.derives.then_some(Self::derive as Request)).collect()
    }

    pub fn use_every_way(&self, tracer: &mut Tracer<'_>) {
        self.requests().iter().for_each(|request| request(self, tracer));
    }

    pub fn sign_digest(&self, tracer: &mut Tracer<'_>, len: usize) {
        let digest = &sha512(b"message")[..len];
        let signature = perform(tracer, ECDSA_SIGN, &self.wrapped, digest).unwrap();
        assert!(self.reference.verifies(digest, &signature));
        let halves = <[_; 2]>::from(signature.split_at(self.curve.element_len()));
        let signature = self.reveal(&halves.map(from_big_endian));
        assert_declassified(tracer, &[verdict(Unwrap, true), signature]);
    }

    pub fn sign_message(&self, tracer: &mut Tracer<'_>, len: usize) {
        let message: Vec<u8> = (0..len).map(|index| (index % 251) as u8).collect();
        let signature = perform(tracer, EDDSA_SIGN, &self.wrapped, &message).unwrap();
        assert_eq!(signature, self.reference.sign(&message));
        let halves = <[_; 2]>::from(signature.split_at(32)).map(from_little_endian);
        assert_declassified(tracer, &[verdict(Unwrap, true), self.reveal(&halves)]);
    }

    fn peer(&self) -> Reference {
        Reference::new(self.curve, &private_part(self.curve, 1))
    }

    /// On a Weierstrass curve the assembly says whether the peer is on the curve.
    fn peer_check(&self, passes: bool) -> Results {
        match self.curve.shape() {
            Shape::Weierstrass(_) => verdict(IsZero, passes),
            Shape::Koblitz163 | Shape::Edwards25519 | Shape::Montgomery25519 => vec![],
        }
    }

    fn derive(&self, tracer: &mut Tracer<'_>) {
        let peer = self.peer();
        let secret = perform(tracer, DERIVE, &self.wrapped, &peer.public).unwrap();
        assert_eq!(secret, self.reference.derive(&peer.key).unwrap());
        let read = if self.curve.is_sec1() { from_big_endian } else { from_little_endian };
        let secret = self.reveal(&[read(&secret)]);
        assert_declassified(tracer, &[verdict(Unwrap, true), self.peer_check(true), secret]);
    }

    /// A point off the curve, or on X25519 one of order four, which every key takes to zero.
    pub fn refuse_peer(&self, tracer: &mut Tracer<'_>) {
        let (peer, refusal) = if self.curve.is_sec1() {
            let mut peer = self.peer().public;
            *peer.last_mut().unwrap() ^= 1;
            (peer, self.peer_check(false))
        } else {
            (little_endian(&number(1), 32), self.reveal(&[number(0)]))
        };
        assert_eq!(perform(tracer, DERIVE, &self.wrapped, &peer), Err(Error::InvalidPoint));
        assert_declassified(tracer, &[verdict(Unwrap, true), refusal]);
    }

    /// This key with another's public key, and then with a bit set far out of range.
    pub fn refuse_imports(&self, tracer: &mut Tracer<'_>) {
        let algorithm = [Algorithm::from(self.curve) as u8];
        let foreign = [&algorithm[..], &self.peer().public].concat();
        assert_eq!(perform(tracer, IMPORT, &foreign, &self.private), Err(Error::InconsistentKey));
        assert_declassified(tracer, &[self.in_range(), self.public()]);

        let mut private = self.private.clone();
        private[self.curve.private_len() - 1] = 1;
        assert_eq!(perform(tracer, IMPORT, &algorithm, &private), Err(Error::InconsistentKey));
        assert_declassified(tracer, &[self.in_range()[1..].to_vec(), verdict(IsZero, true)]);
    }

    pub fn refuse_damage(&self, tracer: &mut Tracer<'_>) {
        let mut wrapped = self.wrapped.clone();
        *wrapped.last_mut().unwrap() ^= 1;
        let operation = if self.curve.descriptor().derives { DERIVE } else { EDDSA_SIGN };
        let answer = perform(tracer, operation, &wrapped, &self.peer().public);
        assert_eq!(answer, Err(Error::DamagedKey));
        assert_declassified(tracer, &[verdict(Unwrap, false)]);
    }
}
