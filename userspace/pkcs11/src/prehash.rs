//! The hash functions of HashML-DSA, the form of ML-DSA that signs a message's digest.

use crate::error::Result;
use cryptoki_sys::*;
use sha2::digest::consts::{U32, U64};
use sha2::digest::{DynDigest, XofFixedWrapper};

pub struct PreHash {
    /// The mechanism by which a caller names it.
    kind: CK_MECHANISM_TYPE,
    /// The last number of its object identifier, under NIST's 2.16.840.1.101.3.4.2.
    arc: u8,
    pub hasher: fn() -> Box<dyn DynDigest + Send>,
}

const ALL: &[PreHash] = &[
    of::<sha2::Sha256>(CKM_SHA256, 1),
    of::<sha2::Sha384>(CKM_SHA384, 2),
    of::<sha2::Sha512>(CKM_SHA512, 3),
    of::<sha2::Sha224>(CKM_SHA224, 4),
    of::<sha2::Sha512_224>(CKM_SHA512_224, 5),
    of::<sha2::Sha512_256>(CKM_SHA512_256, 6),
    of::<sha3::Sha3_224>(CKM_SHA3_224, 7),
    of::<sha3::Sha3_256>(CKM_SHA3_256, 8),
    of::<sha3::Sha3_384>(CKM_SHA3_384, 9),
    of::<sha3::Sha3_512>(CKM_SHA3_512, 10),
    // PKCS#11 3.2 has no other mechanisms for SHAKE. FIPS 204 sets the lengths.
    of::<XofFixedWrapper<shake::Shake128, U32>>(CKM_SHAKE_128_KEY_DERIVATION, 11),
    of::<XofFixedWrapper<shake::Shake256, U64>>(CKM_SHAKE_256_KEY_DERIVATION, 12),
];

const fn of<D: DynDigest + Default + Send + 'static>(kind: CK_MECHANISM_TYPE, arc: u8) -> PreHash {
    PreHash { kind, arc, hasher: || Box::<D>::default() }
}

pub fn find(kind: CK_MECHANISM_TYPE) -> Result<&'static PreHash> {
    ALL.iter().find(|hash| hash.kind == kind).ok_or(CKR_MECHANISM_PARAM_INVALID)
}

impl PreHash {
    /// Its object identifier, as DER.
    pub fn oid(&self) -> [u8; 11] {
        [0x06, 0x09, 0x60, 0x86, 0x48, 0x01, 0x65, 0x03, 0x04, 0x02, self.arc]
    }

    pub fn digest_len(&self) -> usize {
        (self.hasher)().output_size()
    }
}
