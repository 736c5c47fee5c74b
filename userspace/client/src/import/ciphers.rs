//! The ciphers that key files are encrypted with. Some are too weak for any other use.

use super::ber::{Secret, Value};
use crate::{Error, ImportError, Result};
use aes::{Aes128, Aes192, Aes256};
use aes_gcm::{AeadInOut, Aes128Gcm, Aes256Gcm};
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockCipherDecrypt, BlockModeDecrypt, InnerIvInit, KeyInit};
use der::Tag;
use des::{Des, TdesEde2, TdesEde3};
use rc2::Rc2;
use rc4::{Rc4, StreamCipher};
use zeroize::Zeroizing;

/// A cipher in one mode, with one length of key.
#[derive(Clone, Copy)]
pub struct Cipher {
    pub key_len: usize,
    in_place: InPlace,
}

/// Decrypts in place, and gives the length of the plaintext.
type InPlace = fn(key: &[u8], iv: &[u8], text: &mut [u8]) -> Result<usize>;

pub const AES_128_CBC: Cipher = Cipher { key_len: 16, in_place: cbc::<Aes128> };
pub const AES_192_CBC: Cipher = Cipher { key_len: 24, in_place: cbc::<Aes192> };
pub const AES_256_CBC: Cipher = Cipher { key_len: 32, in_place: cbc::<Aes256> };
pub const AES_128_GCM: Cipher = Cipher { key_len: 16, in_place: gcm::<Aes128Gcm> };
pub const AES_256_GCM: Cipher = Cipher { key_len: 32, in_place: gcm::<Aes256Gcm> };
pub const DES_CBC: Cipher = Cipher { key_len: 8, in_place: cbc::<Des> };
pub const DES_EDE2_CBC: Cipher = Cipher { key_len: 16, in_place: cbc::<TdesEde2> };
pub const DES_EDE3_CBC: Cipher = Cipher { key_len: 24, in_place: cbc::<TdesEde3> };
pub const RC2_40_CBC: Cipher = Cipher { key_len: 5, in_place: cbc::<Rc2> };
pub const RC2_64_CBC: Cipher = Cipher { key_len: 8, in_place: cbc::<Rc2> };
pub const RC2_128_CBC: Cipher = Cipher { key_len: 16, in_place: cbc::<Rc2> };
pub const RC4_40: Cipher = Cipher { key_len: 5, in_place: rc4 };
pub const RC4_128: Cipher = Cipher { key_len: 16, in_place: rc4 };

const WRONG_LENGTH: ImportError =
    ImportError::Malformed("its IV or its ciphertext has the wrong length");

impl Cipher {
    /// Decrypts an ASN.1 sequence. A wrong key shows in the padding or the tag, or else in that the
    /// result is no such sequence.
    pub fn decrypt(self, key: &[u8], iv: &[u8], text: &[u8]) -> Result<Secret> {
        let mut plain = Zeroizing::new(text.to_vec());
        let length = (self.in_place)(key, iv, &mut plain)?;
        plain.truncate(length);
        let sequence = Value::parse(&plain).filter(|value| value.tag == Tag::Sequence);
        sequence.and_then(Value::fields).ok_or(Error::WrongPassphrase)?;
        Ok(plain)
    }
}

fn cbc<C: BlockCipherDecrypt + KeyInit>(key: &[u8], iv: &[u8], text: &mut [u8]) -> Result<usize> {
    let cipher = C::new_from_slice(key).map_err(|_| ImportError::Cipher)?;
    let mode = cbc::Decryptor::inner_iv_slice_init(cipher, iv).ok();
    let mode = mode.filter(|_| text.len().is_multiple_of(iv.len())).ok_or(WRONG_LENGTH)?;
    mode.decrypt_padded::<Pkcs7>(text).map(<[u8]>::len).map_err(|_| Error::WrongPassphrase)
}

fn gcm<C: AeadInOut + KeyInit>(key: &[u8], iv: &[u8], text: &mut [u8]) -> Result<usize> {
    let cipher = C::new_from_slice(key).map_err(|_| ImportError::Cipher)?;
    let (text, tag) = text.split_last_chunk_mut::<16>().ok_or(WRONG_LENGTH)?;
    let (Ok(nonce), Ok(tag)) = (iv.try_into(), tag[..].try_into()) else {
        return Err(WRONG_LENGTH.into());
    };
    let opened = cipher.decrypt_inout_detached(nonce, &[], text.into(), tag);
    opened.map(|()| text.len()).map_err(|_| Error::WrongPassphrase)
}

fn rc4(key: &[u8], _iv: &[u8], text: &mut [u8]) -> Result<usize> {
    Rc4::new_from_slice(key).map_err(|_| ImportError::Cipher)?.apply_keystream(text);
    Ok(text.len())
}
