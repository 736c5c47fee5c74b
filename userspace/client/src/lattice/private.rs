//! Lays out a private key of ML-DSA or ML-KEM as the import request wants it. The backend checks that
//! the public key is the seed's.

use super::library::binding;
use crate::scrub::scrubbed_down_to;
use crate::{Error, ImportError, KeyType, PrivateKey, Result};
use der::asn1::OctetStringRef;
use der::Decode;
use std::{panic, thread};
use tinkey_core::key::Algorithm;
use tinkey_core::lattice::{Lattice, Scheme};
use zeroize::Zeroizing;

/// How much stack is wiped after the library has expanded a key. The largest takes about a fifth of it.
const EXPANSION_STACK: usize = 1 << 20;

/// The tag of a seed that comes alone: `[0] IMPLICIT OCTET STRING`.
const SEED_TAG: u8 = 0x80;
const OCTET_STRING_TAG: u8 = 4;

impl PrivateKey {
    /// A key of ML-DSA from its seed of 32 bytes, or one of ML-KEM from its seed of 64.
    pub fn from_seed(key_type: KeyType, seed: &[u8]) -> Result<Self> {
        crate::scrubbed(|| new(lattice_of(key_type, seed)?, seed, None, None))
    }

    /// As [`PrivateKey::from_seed`], if `expanded` is the private key that the standard makes of that
    /// seed. The check runs on a short-lived thread.
    pub fn from_seed_and_expanded(key_type: KeyType, seed: &[u8], expanded: &[u8]) -> Result<Self> {
        crate::scrubbed(|| new(lattice_of(key_type, seed)?, seed, Some(expanded), None))
    }
}

fn lattice_of(key_type: KeyType, seed: &[u8]) -> Result<Lattice> {
    let lattice = key_type.kind().lattice().ok_or(key_type.cannot("be made from a seed"))?;
    Error::check_length("seed", seed, lattice.seed_len()).map(|()| lattice)
}

/// Takes the contents of PKCS#8's private key, and the public key if the file has one beside that.
pub fn from_pkcs8(lattice: Lattice, private: &[u8], claim: Option<&[u8]>) -> Result<PrivateKey> {
    let is_seed = |seed: &[u8]| seed.len() == lattice.seed_len();
    match private {
        // Before the RFCs, writers gave the seed no tag, or the usual one.
        seed if is_seed(seed) => return new(lattice, seed, None, claim),
        [SEED_TAG | OCTET_STRING_TAG, len, seed @ ..]
            if is_seed(seed) && usize::from(*len) == seed.len() =>
        {
            return new(lattice, seed, None, claim)
        }
        _ => {}
    }
    if let Ok([seed, expanded]) = Vec::<&OctetStringRef>::from_der(private).as_deref() {
        if is_seed(seed.as_bytes()) {
            return new(lattice, seed.as_bytes(), Some(expanded.as_bytes()), claim);
        }
    }
    // The expanded key may have a tag, and may be followed by the public key.
    let rest = <&OctetStringRef>::from_der(private).map_or(private, |string| string.as_bytes());
    Err(match rest.len().checked_sub(expanded_len(lattice)) {
        Some(more) if more == 0 || more == lattice.public_len() => {
            ImportError::NoSeed(KeyType::of_lattice(lattice))
        }
        _ => ImportError::Malformed("its private part is neither a seed nor an expanded key"),
    }
    .into())
}

/// The length of the standard's private key.
fn expanded_len(lattice: Lattice) -> usize {
    match lattice.scheme() {
        // Two seeds and a hash, the secret vectors, and 13 bits of each number of the public one.
        Scheme::Dsa(dsa) => {
            let secret_bits = (2 * dsa.eta).ilog2() as usize + 1;
            128 + 32 * ((dsa.rows + dsa.columns) * secret_bits + dsa.rows * 13)
        }
        // The secret vector, the public key, its hash, and z.
        Scheme::Kem(kem) => 384 * kem.rank + lattice.public_len() + 64,
    }
}

fn new(
    lattice: Lattice,
    seed: &[u8],
    expanded: Option<&[u8]>,
    claim: Option<&[u8]>,
) -> Result<PrivateKey> {
    let derived = expanded.map(|expanded| public_of(lattice, seed, expanded)).transpose()?;
    let is_foreign = |claim: &[u8]| {
        claim.len() != lattice.public_len() || derived.as_ref().is_some_and(|own| own != claim)
    };
    if claim.is_some_and(is_foreign) {
        return Err(ImportError::Inconsistent("its public key is not the one of its seed").into());
    }
    let public =
        [&[Algorithm::from(lattice) as u8], claim.or(derived.as_deref()).unwrap_or_default()]
            .concat();
    Ok(PrivateKey::new(KeyType::of_lattice(lattice), public, Zeroizing::new(seed.to_vec())))
}

/// The public key of `seed`, if `expanded` is its private key. The caller's stack may be too small for
/// that, so it takes a thread of its own.
fn public_of(lattice: Lattice, seed: &[u8], expanded: &[u8]) -> Result<Vec<u8>> {
    let expand =
        || scrubbed_down_to::<EXPANSION_STACK, _>(|| (binding(lattice).public_of)(seed, expanded));
    let public = thread::scope(|scope| {
        let builder = thread::Builder::new().stack_size(2 * EXPANSION_STACK);
        let thread = builder.spawn_scoped(scope, expand).map_err(Error::Thread)?;
        Ok::<_, Error>(thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
    })?;
    Ok(public.ok_or(ImportError::Inconsistent("its expanded key is not the one of its seed"))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A thread that outgrows its stack ends the process.
    #[test]
    fn expanding_a_key_takes_less_stack_than_is_wiped() {
        for lattice in Lattice::ALL {
            let expand = move || (binding(lattice).public_of)(&vec![1; lattice.seed_len()], &[]);
            let thread = thread::Builder::new().stack_size(EXPANSION_STACK / 2).spawn(expand);
            assert_eq!(thread.unwrap().join().unwrap(), None);
        }
    }
}
