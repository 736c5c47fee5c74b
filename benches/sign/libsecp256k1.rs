//! libsecp256k1 as a peer.

use crate::case::{Case, Keys, Operation, Work, MESSAGE};
use openssl::sha::Sha256;
use secp256k1::{ecdsa::Signature, ffi, Secp256k1};
use std::ptr;
use tinkey::KeyType;

/// Gives `None` for every case but a signature on its one curve.
///
/// This calls the C function itself. The crate's own call blinds its context anew after each signature,
/// which would more than halve the peer's rate.
pub fn operation(case: Case, keys: &Keys) -> Option<Operation> {
    let (Work::Sign, KeyType::Secp256k1) = (case.work, case.key_type) else { return None };
    let key = keys.own.ec_key().unwrap().private_key().to_vec_padded(32).unwrap();
    let context = Secp256k1::signing_only();
    Some(Box::new(move || {
        let mut hasher = Sha256::new();
        hasher.update(MESSAGE);
        let digest = hasher.finish();
        // SAFETY: the context can sign, the digest and the key have 32 bytes each, and the signature
        // is used only once the call has filled it in.
        let signature = unsafe {
            let (mut signature, nonce) =
                (ffi::Signature::new(), ffi::secp256k1_nonce_function_rfc6979);
            let (context, digest, key) = (context.ctx().as_ptr(), digest.as_ptr(), key.as_ptr());
            assert_eq!(
                ffi::secp256k1_ecdsa_sign(context, &mut signature, digest, key, nonce, ptr::null()),
                1
            );
            signature
        };
        Signature::from(signature).serialize_der().to_vec()
    }))
}
