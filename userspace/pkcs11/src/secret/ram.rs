//! Computes with the bytes of an extractable key, which lie in this process's memory.

use crate::error::{ensure, explain, Result};
use aes::cipher::consts::{U12, U16};
use aes::cipher::inout::InOutBuf;
use aes::cipher::{BlockCipherDecrypt, BlockCipherEncrypt, BlockModeDecrypt, BlockModeEncrypt};
use aes::cipher::{BlockSizeUser, KeyInit, KeyIvInit, StreamCipher};
use aes::{Aes128, Aes192, Aes256};
use aes_gcm::{AeadInOut, AesGcm};
use aes_kw::{AesKw, AesKwp};
use cmac::Cmac;
use cryptoki_sys::*;
use hmac::Hmac;
use sha2::{Sha256, Sha384, Sha512};
use subtle::ConstantTimeEq;
use tinkey::token::{padding, Wiped};
use tinkey::{Gcm, Hash, KeyWrap, Mac, Mode};
use tinkey_core::task::Direction;

/// Evaluates `$body` with `$aes` as the variant of AES that `$key` has the length of.
macro_rules! with_aes {
    ($key:expr, $aes:ident => $body:expr) => {
        match $key.len() {
            16 => with_aes!(@as Aes128, $aes, $body),
            24 => with_aes!(@as Aes192, $aes, $body),
            32 => with_aes!(@as Aes256, $aes, $body),
            _ => Err(CKR_KEY_SIZE_RANGE),
        }
    };
    (@as $variant:ty, $aes:ident, $body:expr) => {{
        type $aes = $variant;
        $body
    }};
}

trait Aes: BlockCipherEncrypt + BlockCipherDecrypt + BlockSizeUser<BlockSize = U16> + KeyInit {}

impl<T> Aes for T where
    T: BlockCipherEncrypt + BlockCipherDecrypt + BlockSizeUser<BlockSize = U16> + KeyInit
{
}

fn keyed<T: KeyInit>(key: &[u8]) -> Result<T> {
    T::new_from_slice(key).or(Err(CKR_KEY_SIZE_RANGE))
}

fn keyed_from<T: KeyIvInit>(key: &[u8], iv: &[u8]) -> Result<T> {
    T::new_from_slices(key, iv).or(Err(CKR_KEY_SIZE_RANGE))
}

/// As [`tinkey::Hsm::encrypt_aes`] or its inverse. GCM's nonce must have 12 or 16 bytes.
pub fn cipher(key: &[u8], direction: Direction, mode: Mode<'_>, text: &[u8]) -> Result<Wiped> {
    with_aes!(key, Variant => match direction {
        Direction::Forward => encrypt::<Variant>(key, mode, text),
        Direction::Back => decrypt::<Variant>(key, mode, text),
    })
}

fn encrypt<A: Aes>(key: &[u8], mode: Mode<'_>, plaintext: &[u8]) -> Result<Wiped> {
    mode.ciphertext_len(plaintext.len()).map_err(explain)?;
    let padding = matches!(mode, Mode::CbcPadded(_)).then(|| padding::after(plaintext.len()));
    let mut text = Wiped::concat(&[plaintext, &padding.unwrap_or_default()]);
    let (blocks, _) = InOutBuf::from(&mut *text).into_chunks();
    match mode {
        Mode::Ecb => keyed::<A>(key)?.encrypt_blocks_inout(blocks),
        Mode::Cbc(iv) | Mode::CbcPadded(iv) => {
            keyed_from::<cbc::Encryptor<A>>(key, &iv)?.encrypt_blocks_inout(blocks)
        }
        Mode::Ctr(counter) => counter_mode::<A>(key, counter.block, &mut text)?,
        Mode::Gcm(gcm) => {
            let tag = seal::<A>(key, gcm, &mut text)?;
            text.append(&tag);
        }
        _ => return Err(CKR_MECHANISM_INVALID),
    }
    Ok(text)
}

fn decrypt<A: Aes>(key: &[u8], mode: Mode<'_>, ciphertext: &[u8]) -> Result<Wiped> {
    let (text, tag) = ciphertext.split_at(mode.plaintext_len(ciphertext.len()).map_err(explain)?);
    let mut text = Wiped::concat(&[text]);
    let (blocks, _) = InOutBuf::from(&mut *text).into_chunks();
    match mode {
        Mode::Ecb => keyed::<A>(key)?.decrypt_blocks_inout(blocks),
        Mode::Cbc(iv) | Mode::CbcPadded(iv) => {
            keyed_from::<cbc::Decryptor<A>>(key, &iv)?.decrypt_blocks_inout(blocks)
        }
        Mode::Ctr(counter) => counter_mode::<A>(key, counter.block, &mut text)?,
        Mode::Gcm(gcm) => {
            // The library fixes a tag's length at compile time. But encrypting a ciphertext gives its
            // plaintext, and encrypting that gives the tag.
            seal::<A>(key, gcm, &mut text)?;
            let due = seal::<A>(key, gcm, &mut Wiped::concat(&[&text]))?;
            ensure(due.ct_eq(tag).into(), CKR_ENCRYPTED_DATA_INVALID)?;
        }
        _ => return Err(CKR_MECHANISM_INVALID),
    }
    if matches!(mode, Mode::CbcPadded(_)) {
        return Ok(Wiped::concat(&[&text[..padding::unpadded_len(&text).map_err(explain)?]]));
    }
    Ok(text)
}

fn counter_mode<A: Aes>(key: &[u8], counter: [u8; 16], text: &mut [u8]) -> Result {
    keyed_from::<ctr::Ctr128BE<A>>(key, &counter)?
        .try_apply_keystream(text)
        .or(Err(CKR_DATA_LEN_RANGE))
}

/// Encrypts `text` in place with GCM, and returns the tag.
fn seal<A: Aes>(key: &[u8], gcm: Gcm<'_>, text: &mut [u8]) -> Result<Vec<u8>> {
    let tag = if let Ok(nonce) = gcm.nonce.try_into() {
        keyed::<AesGcm<A, U12>>(key)?.encrypt_inout_detached(nonce, gcm.aad, text.into())
    } else {
        let nonce = gcm.nonce.try_into().or(Err(CKR_MECHANISM_PARAM_INVALID))?;
        keyed::<AesGcm<A, U16>>(key)?.encrypt_inout_detached(nonce, gcm.aad, text.into())
    };
    Ok(tag.or(Err(CKR_DATA_LEN_RANGE))?.into_iter().take(gcm.tag_len).collect())
}

/// As [`tinkey::Hsm::wrap_key`], with a default initial value.
#[expect(clippy::wildcard_enum_match_arm, reason = "the library has no other initial value")]
pub fn wrap(key: &[u8], scheme: KeyWrap, bytes: &[u8]) -> Result<Vec<u8>> {
    let mut wrapped = vec![0; scheme.wrapped_len(bytes.len()).map_err(explain)?];
    let outcome = with_aes!(key, Variant => match scheme {
        KeyWrap::RFC_3394 => Ok(keyed::<AesKw<Variant>>(key)?.wrap_key(bytes, &mut wrapped)),
        KeyWrap::RFC_5649 => Ok(keyed::<AesKwp<Variant>>(key)?.wrap_key(bytes, &mut wrapped)),
        _ => Err(CKR_MECHANISM_PARAM_INVALID),
    })?;
    outcome.or(Err(CKR_DATA_LEN_RANGE))?;
    Ok(wrapped)
}

/// The inverse of [`wrap`].
#[expect(clippy::wildcard_enum_match_arm, reason = "the library has no other initial value")]
pub fn unwrap(key: &[u8], scheme: KeyWrap, wrapped: &[u8]) -> Result<Wiped> {
    let mut room = Wiped::from(vec![0; scheme.unwrapped_len(wrapped.len()).map_err(explain)?]);
    let bytes = with_aes!(key, Variant => match scheme {
        KeyWrap::RFC_3394 => Ok(keyed::<AesKw<Variant>>(key)?.unwrap_key(wrapped, &mut room)),
        KeyWrap::RFC_5649 => Ok(keyed::<AesKwp<Variant>>(key)?.unwrap_key(wrapped, &mut room)),
        _ => Err(CKR_MECHANISM_PARAM_INVALID),
    })?;
    Ok(Wiped::concat(&[bytes.or(Err(CKR_ENCRYPTED_DATA_INVALID))?]))
}

/// A tag that is being computed, by any of the library's codes.
pub trait Tagger: Send {
    fn absorb(&mut self, data: &[u8]);
    fn tag(self: Box<Self>) -> Vec<u8>;
}

impl<T: hmac::Mac + Send> Tagger for T {
    fn absorb(&mut self, data: &[u8]) {
        self.update(data);
    }

    fn tag(self: Box<Self>) -> Vec<u8> {
        self.finalize().into_bytes().to_vec()
    }
}

#[expect(clippy::wildcard_enum_match_arm, reason = "no mechanism has any other code")]
pub fn tagger(key: &[u8], mac: Mac) -> Result<Box<dyn Tagger>> {
    fn boxed<T: Tagger + KeyInit + 'static>(key: &[u8]) -> Result<Box<dyn Tagger>> {
        Ok(Box::new(keyed::<T>(key)?))
    }
    match mac {
        Mac::Cmac => with_aes!(key, Variant => boxed::<Cmac<Variant>>(key)),
        Mac::Hmac(Hash::Sha256) => boxed::<Hmac<Sha256>>(key),
        Mac::Hmac(Hash::Sha384) => boxed::<Hmac<Sha384>>(key),
        Mac::Hmac(Hash::Sha512) => boxed::<Hmac<Sha512>>(key),
        _ => Err(CKR_MECHANISM_INVALID),
    }
}
