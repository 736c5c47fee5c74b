//! Uses an AES key: encrypts, decrypts, wraps and unwraps.

use super::Hsm;
use crate::secret::padding;
use crate::wiped::Wiped;
use crate::{random, Error, Gcm, Key, KeyWrap, Mode, Result};
use tinkey_abi::{mode, operation};
use zeroize::Zeroizing;

impl Hsm {
    /// Encrypts with AES-GCM under a random nonce, as `tinkey encrypt` does. The result is the nonce
    /// of 12 bytes, the ciphertext, and the tag of 16 bytes. `aad` is authenticated, but not included.
    ///
    /// Random nonces may repeat, so one key should seal at most 2^32 messages.
    pub fn seal(&self, key: &Key, aad: &[u8], plaintext: &[u8]) -> Result<Vec<u8>> {
        let (mut nonce, mut sealed) = ([0; Gcm::NONCE_LEN], Vec::new());
        random::fill(&mut nonce)?;
        let mode = Mode::Gcm(Gcm::new(&nonce).with_aad(aad));
        self.encrypt_after(&nonce, key, mode, plaintext, &mut sealed).map(|()| sealed)
    }

    /// The inverse of [`Hsm::seal`]. Any change to `sealed` or `aad` is [`Error::NotAuthentic`].
    pub fn open(&self, key: &Key, aad: &[u8], sealed: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
        check_is_aes(key, "decrypt with AES")?;
        let fields = sealed.split_at_checked(Gcm::NONCE_LEN);
        let (nonce, ciphertext) =
            fields.filter(|(_, rest)| rest.len() >= Gcm::TAG_LEN).ok_or(Error::LengthRule {
                what: "ciphertext",
                actual: sealed.len(),
                rule: "its nonce and its tag alone have 28",
            })?;
        self.decrypt_aes(key, Mode::Gcm(Gcm::new(nonce).with_aad(aad)), ciphertext)
    }

    /// Encrypts up to [`Mode::MAX_TEXT_LEN`] bytes with an AES key.
    pub fn encrypt_aes(&self, key: &Key, mode: Mode<'_>, plaintext: &[u8]) -> Result<Vec<u8>> {
        let mut ciphertext = Vec::new();
        self.encrypt_aes_into(key, mode, plaintext, &mut ciphertext).map(|()| ciphertext)
    }

    /// As [`Hsm::encrypt_aes`], but the result replaces the contents of `ciphertext`. A buffer that serves
    /// for many messages saves time. After an error it is empty.
    pub fn encrypt_aes_into(
        &self,
        key: &Key,
        mode: Mode<'_>,
        plaintext: &[u8],
        ciphertext: &mut Vec<u8>,
    ) -> Result<()> {
        self.encrypt_after(&[], key, mode, plaintext, ciphertext)
            .inspect_err(|_| ciphertext.clear())
    }

    /// The result starts with `prefix`.
    fn encrypt_after(
        &self,
        prefix: &[u8],
        key: &Key,
        mode: Mode<'_>,
        plaintext: &[u8],
        output: &mut Vec<u8>,
    ) -> Result<()> {
        check_is_aes(key, "encrypt with AES")?;
        let len = mode.ciphertext_len(plaintext.len())?;
        let padded =
            is_padded(mode).then(|| Wiped::concat(&[plaintext, &padding::after(plaintext.len())]));
        let text = padded.as_deref().unwrap_or(plaintext);
        self.cipher(operation::ENCRYPT, key, [prefix, &head(mode), text], len, output)
    }

    /// The inverse of [`Hsm::encrypt_aes`]. A wrong tag or wrong padding is [`Error::NotAuthentic`],
    /// and gives no plaintext. The padding is checked in constant time.
    pub fn decrypt_aes(
        &self,
        key: &Key,
        mode: Mode<'_>,
        ciphertext: &[u8],
    ) -> Result<Zeroizing<Vec<u8>>> {
        check_is_aes(key, "decrypt with AES")?;
        let len = mode.plaintext_len(ciphertext.len())?;
        let mut plaintext = Zeroizing::new(Vec::new());
        self.cipher(operation::DECRYPT, key, [&[], &head(mode), ciphertext], len, &mut plaintext)?;
        if is_padded(mode) {
            let len = padding::unpadded_len(&plaintext)?;
            plaintext.truncate(len);
        }
        Ok(plaintext)
    }

    /// Wraps up to [`KeyWrap::MAX_KEY_LEN`] bytes under an AES key. They are those of a key that the
    /// caller has in RAM: nothing gives out a [`Key`]'s own bytes, not even wrapped.
    pub fn wrap_key(&self, key: &Key, scheme: KeyWrap, bytes: &[u8]) -> Result<Vec<u8>> {
        check_is_aes(key, "wrap")?;
        let mut wrapped = vec![0; scheme.wrapped_len(bytes.len())?];
        crate::scrubbed(|| {
            self.fill(operation::WRAP, key, &wrap_input(scheme, bytes), &mut wrapped)
        })?;
        Ok(wrapped)
    }

    /// The inverse of [`Hsm::wrap_key`], whose result is in RAM. Any change to `wrapped` is
    /// [`Error::NotAuthentic`].
    pub fn unwrap_key(
        &self,
        key: &Key,
        scheme: KeyWrap,
        wrapped: &[u8],
    ) -> Result<Zeroizing<Vec<u8>>> {
        check_is_aes(key, "unwrap")?;
        let mut bytes = Zeroizing::new(vec![0; scheme.unwrapped_len(wrapped.len())?]);
        let input = wrap_input(scheme, wrapped);
        let len = crate::scrubbed(|| self.use_key(operation::UNWRAP, key, &input, &mut bytes))?;
        bytes.truncate(len);
        Ok(bytes)
    }
}

fn check_is_aes(key: &Key, action: &'static str) -> Result<()> {
    let key_type = key.key_type();
    key_type.secret().filter(|secret| secret.is_aes()).map(drop).ok_or(key_type.cannot(action))
}

fn is_padded(mode: Mode<'_>) -> bool {
    matches!(mode, Mode::CbcPadded(_))
}

/// What precedes the text in the input of [`operation::ENCRYPT`] or its inverse. The lengths of `mode` must
/// have been checked.
fn head(mode: Mode<'_>) -> Wiped {
    let (number, iv, aad, tag_len): (_, &[u8], &[u8], _) = match &mode {
        Mode::Gcm(gcm) => (mode::GCM, gcm.nonce, gcm.aad, gcm.tag_len),
        Mode::Cbc(iv) | Mode::CbcPadded(iv) => (mode::CBC, iv, &[], 0),
        Mode::Ctr(counter) => (mode::CTR, &counter.block, &[], 0),
        Mode::Ecb => (mode::ECB, &[], &[], 0),
    };
    let header = [number, iv.len() as u32, aad.len() as u32, tag_len as u32].map(u32::to_le_bytes);
    Wiped::concat(&[header.as_flattened(), iv, aad])
}

/// The input of [`operation::WRAP`] or its inverse.
fn wrap_input(scheme: KeyWrap, bytes: &[u8]) -> Wiped {
    let value = scheme.initial_value();
    Wiped::concat(&[&(value.len() as u32).to_le_bytes(), value, bytes])
}
