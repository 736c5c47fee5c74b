//! OpenSSL as a peer.

use crate::case::{messages, use_oaep, Case, Keys, Operation, Work, MESSAGE};
use foreign_types::ForeignType;
use openssl::pkey::Private;
use openssl::pkey_ctx::PkeyCtx;
use openssl::{md::Md, md_ctx::MdCtx, sha};
use openssl_sys::{EVP_PKEY_decapsulate, EVP_PKEY_decapsulate_init};
use std::ptr;
use tinkey_core::descriptor::{Sha2, Signing};

/// Sets its context up once, as `openssl speed` does. So it checks the peer's key only once.
pub fn operation(case: Case, keys: &Keys) -> Operation {
    let mut context = PkeyCtx::new(&keys.own).unwrap();
    match case.work {
        Work::Sign => signer(case.signing().expect("the case signs"), keys),
        Work::Decrypt => {
            let ciphertext = keys.ciphertext.clone();
            context.decrypt_init().unwrap();
            use_oaep(&mut context);
            filling(move |output| context.decrypt(&ciphertext, Some(output)).unwrap())
        }
        Work::Derive => {
            context.derive_init().unwrap();
            context.derive_set_peer(&keys.peer).unwrap();
            filling(move |output| context.derive(Some(output)).unwrap())
        }
        Work::Decapsulate => decapsulator(context, keys.ciphertext.clone()),
    }
}

/// The safe bindings have no key encapsulation.
fn decapsulator(context: PkeyCtx<Private>, ciphertext: Vec<u8>) -> Operation {
    // SAFETY: the context is alive, and the parameters may be null.
    assert_eq!(unsafe { EVP_PKEY_decapsulate_init(context.as_ptr(), ptr::null()) }, 1);
    filling(move |output| {
        let mut len = output.len();
        // SAFETY: the context is alive, and each buffer comes with its length.
        let status = unsafe {
            EVP_PKEY_decapsulate(
                context.as_ptr(),
                output.as_mut_ptr(),
                &mut len,
                ciphertext.as_ptr(),
                ciphertext.len(),
            )
        };
        assert_eq!(status, 1);
        len
    })
}

fn signer(signing: Signing, keys: &Keys) -> Operation {
    let mut context = PkeyCtx::new(&keys.own).unwrap();
    match signing {
        Signing::Ed25519 | Signing::MlDsa => {
            let (mut context, key) = (MdCtx::new().unwrap(), keys.own.clone());
            let messages = (signing == Signing::MlDsa).then(messages);
            // This kind of context must be started again after each signature.
            filling(move |output| {
                context.digest_sign_init(None, &key).unwrap();
                let fresh = messages.as_ref().map(|next| next());
                let message = fresh.as_ref().map_or(MESSAGE, |message| message);
                context.digest_sign(message, Some(output)).unwrap()
            })
        }
        Signing::Ecdsa { hash, .. } => {
            context.sign_init().unwrap();
            filling(move |output| context.sign(&digest(hash), Some(output)).unwrap())
        }
        Signing::Rsa => {
            context.sign_init().unwrap();
            context.set_signature_md(Md::sha256()).unwrap();
            filling(move |output| context.sign(&digest(Sha2::Sha256), Some(output)).unwrap())
        }
    }
}

/// OpenSSL's one-call functions, such as `SHA256`, look their algorithm up each time. These do not.
fn digest(hash: Sha2) -> Vec<u8> {
    macro_rules! with {
        ($hasher:ty) => {{
            let mut hasher = <$hasher>::new();
            hasher.update(MESSAGE);
            hasher.finish().into()
        }};
    }
    match hash {
        Sha2::Sha256 => with!(sha::Sha256),
        Sha2::Sha384 => with!(sha::Sha384),
        Sha2::Sha512 => with!(sha::Sha512),
    }
}

/// `fill` returns the length of its result.
fn filling(mut fill: impl FnMut(&mut [u8]) -> usize + 'static) -> Operation {
    let mut output = [0; tinkey_abi::MAX_MLDSA_SIGNATURE];
    Box::new(move || {
        let length = fill(&mut output);
        output[..length].into()
    })
}
