//! Signatures and key agreement on the curves, with the private key 1 against random ones.
//!
//! All keys of a row carry the same public key, which these requests do not compare with the private
//! one. They also have the same digest, message or peer.

use super::replay::{Operation, Replay};
use super::scalars::private_part;
use super::tape::Tape;
use super::wrap::wrap;
use crate::experiment::Row;
use fastrand::Rng;
use tinkey_abi::operation::{DERIVE, ECDSA_SIGN, EDDSA_SIGN};
use tinkey_core::curve::{Curve, Point};
use tinkey_core::descriptor::Signing;
use tinkey_core::key::Public;
use tinkey_engine::Features;
use tinkey_oracle::curve::Reference;

pub fn rows(paths: &[Features]) -> Vec<Row> {
    let mut rows = Vec::new();
    for curve in Curve::ALL {
        let signs = curve.descriptor().signing.map(|signing| match signing {
            Signing::Ecdsa { .. } => ("sign", ECDSA_SIGN),
            Signing::Ed25519 => ("sign", EDDSA_SIGN),
            Signing::Rsa | Signing::MlDsa => unreachable!("no curve signs so"),
        });
        let derives = curve.descriptor().derives.then_some(("derive", DERIVE));
        for (verb, operation) in signs.into_iter().chain(derives) {
            rows.extend(paths.iter().map(|&path| {
                let name = format!("{} {verb}, key 1, {}", curve.descriptor().name, path.name());
                Row::new(name, move |rng| Keys::subject(curve, operation, path, rng))
            }));
        }
    }
    rows
}

/// An input is a private part, for the planted leak, and then the same as a wrapped key.
struct Keys {
    curve: Curve,
    operation: u32,
    public: Vec<u8>,
    /// The digest, the message or the peer's point.
    operand: Vec<u8>,
}

impl Keys {
    /// Makes sure with OpenSSL that each class's requests compute with the key that was meant.
    fn subject(curve: Curve, operation: u32, path: Features, rng: &mut Rng) -> Replay<Self> {
        let peer = Reference::new(curve, &private_part(curve, 1, rng));
        let operand = match operation {
            DERIVE => peer.public.clone(),
            _ => (0..curve.element_len()).map(|_| rng.u8(..)).collect(),
        };
        let keys = Self { curve, operation, public: peer.public.clone(), operand };
        let mut tape = Tape::new(path, rng);
        for class in 0..2 {
            let input = keys.input(class, rng);
            let (private, key) = input.split_at(curve.private_len());
            let (theirs, operand) = (Reference::new(curve, private), &keys.operand);
            let result = tape.request(operation, key, operand).expect("a result");
            assert!(match operation {
                DERIVE => theirs.derive(&peer.key).is_some_and(|secret| secret == result),
                ECDSA_SIGN => theirs.verifies(operand, &result),
                // Only the first half does not depend on the public key.
                _ => theirs.sign(operand)[..32] == result[..32],
            });
        }
        Replay::new(keys, tape)
    }
}

impl Operation for Keys {
    fn input(&self, class: usize, rng: &mut Rng) -> Vec<u8> {
        let public = Public::Curve(Point::parse(self.curve, &self.public).expect("a point"));
        let private = private_part(self.curve, class, rng);
        [&private[..], &wrap(&public, &private, rng)].concat()
    }

    fn record(&self, input: &[u8], tape: &mut Tape) {
        tape.request(self.operation, &input[self.curve.private_len()..], &self.operand)
            .expect("a result");
    }

    fn leak_sizes(&self) -> (usize, usize) {
        (self.curve.element_len(), self.curve.element_len())
    }
}
