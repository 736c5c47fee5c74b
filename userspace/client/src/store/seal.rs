//! Encrypts private data objects, so that only the master key opens them.
//!
//! The store has one X25519 key for this, which a rekey moves like any other. Each object has a random
//! point of its own, and is encrypted under the hash of what the key derives from that. So whoever reads
//! a program's RAM finds nothing that opens the objects which it has not read.

use super::edit::Edit;
use super::files::read;
use super::layout::{Store, DATA_KEY};
use crate::{random, Error, Hash, Hsm, Key, KeyType, PublicKey, Result};
use aes_gcm_siv::{AeadInOut, Aes256GcmSiv, KeyInit};
use zeroize::Zeroizing;

const POINT_LEN: usize = 32;
const TAG_LEN: usize = 16;

impl Edit<'_> {
    /// Gives the point, the ciphertext and the tag.
    pub fn seal(&self, hsm: &Hsm, data: &[u8]) -> Result<Vec<u8>> {
        let path = self.store.dir.join(DATA_KEY);
        if read(&path)?.is_none() {
            let key = hsm.generate(KeyType::X25519)?;
            self.store.check_vault(key.vault_id())?;
            self.writer.create(&path, &key.to_pem(), Error::KeyExists(DATA_KEY.into()))?;
        }
        let (mut point, mut text) = ([0; POINT_LEN], Zeroizing::new(data.to_vec()));
        random::fill(&mut point)?;
        let tag = self.store.with_cipher(hsm, &point, |cipher| {
            cipher.encrypt_inout_detached(&Default::default(), &[], (&mut text[..]).into()).ok()
        })?;
        Ok([&point[..], &text, &tag].concat())
    }
}

impl Store {
    /// The inverse of [`Edit::seal`].
    #[doc(hidden)]
    pub fn unseal(&self, hsm: &Hsm, sealed: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
        let fields = sealed
            .split_first_chunk()
            .and_then(|(point, rest)| Some((point, rest.split_last_chunk::<TAG_LEN>()?)));
        let (point, (text, tag)) = fields.ok_or(Error::DamagedRecord("its value is cut short"))?;
        let mut text = Zeroizing::new(text.to_vec());
        self.with_cipher(hsm, point, |cipher| {
            cipher
                .decrypt_inout_detached(
                    &Default::default(),
                    &[],
                    (&mut text[..]).into(),
                    tag.into(),
                )
                .ok()
        })?;
        Ok(text)
    }

    /// Each cipher serves one object, so its nonce can be zeros.
    fn with_cipher<T>(
        &self,
        hsm: &Hsm,
        point: &[u8; POINT_LEN],
        work: impl FnOnce(Aes256GcmSiv) -> Option<T>,
    ) -> Result<T> {
        let text = read(&self.dir.join(DATA_KEY))?
            .ok_or(Error::DamagedRecord("the store lacks the file `data-key`"))?;
        let (key, peer) = (Key::from_pem(text)?, PublicKey::from_point(KeyType::X25519, point)?);
        crate::scrubbed(|| {
            let secret = Zeroizing::new(Hash::Sha256.digest(&[
                b"tinkey data",
                point,
                &hsm.derive(&key, &peer)?,
            ]));
            Aes256GcmSiv::new_from_slice(&secret)
                .ok()
                .and_then(work)
                .ok_or(Error::DamagedRecord("its value fails authentication"))
        })
    }
}
