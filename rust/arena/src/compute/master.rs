//! What the master key is used for. The functions are not inlined, so that their round keys are off
//! the stack again while the arithmetic runs.

use super::bytes::read_limbs;
use aes::cipher::{BlockCipherEncrypt, KeyInit};
use aes::Aes256Enc;
use crypto_bigint::Limb;
use polyval::universal_hash::UniversalHash;
use polyval::Polyval;
use subtle::ConstantTimeEq;
use tinkey_core::curve::DIGEST_LEN;
use tinkey_core::key::WrappedKey;
use tinkey_core::rsa::MAX_MODULUS_LEN;
use tinkey_core::{subkey, Error};

type Block = [u8; 16];
/// Room for the longest private part. That is RSA's five numbers, each half as long as the modulus.
type Private = [Limb; 5 * MAX_MODULUS_LEN / 2 / Limb::BYTES];
/// The secret random number that an ECDSA nonce is made from.
pub(super) type Draw = [Limb; DIGEST_LEN / Limb::BYTES];

pub(super) struct MasterKey<'a>(pub(super) &'a [u8; 32]);

impl MasterKey<'_> {
    /// Checks that this is the master key of `key`'s vault, and opens `key` with AES-256-GCM-SIV
    /// (RFC 8452, section 5).
    #[inline(never)]
    pub(super) fn unwrap<'p>(
        &self,
        key: &WrappedKey<'_>,
        room: &'p mut Private,
    ) -> Result<&'p [Limb], Error> {
        let mut cipher = Cipher::new(self.0);
        // declassify: whether the master key is the vault's.
        if !bool::from(cipher.encrypt(subkey::block(subkey::VAULT_ID)).ct_eq(key.vault)) {
            return Err(Error::MasterKeyLost);
        }
        cipher.descend(subkey::WRAP, &[0; 15]);

        let (mut authentication, mut encryption) = ([0; 16], [0; 32]);
        for (index, half) in (0..).zip(authentication.chunks_mut(8).chain(encryption.chunks_mut(8)))
        {
            let mut block = subkey::block(index);
            block[4..].copy_from_slice(key.nonce);
            half.copy_from_slice(&cipher.encrypt(block)[..8]);
        }
        cipher = Cipher::new(&encryption);
        let mut hash = Polyval::new(&authentication.into());
        hash.update_padded(key.associated);

        let private = &mut room[..key.ciphertext.len() / Limb::BYTES];
        let first = u128::from_le_bytes(*key.tag) | 1 << 127;
        let blocks = key.ciphertext.as_chunks().0.iter().zip(private.chunks_mut(2));
        for (index, (&ciphertext, limbs)) in (0..).zip(blocks) {
            let counter = first >> 32 << 32 | u128::from((first as u32).wrapping_add(index));
            let keystream = u128::from_le_bytes(cipher.encrypt(counter.to_le_bytes()));
            let plaintext = (u128::from_le_bytes(ciphertext) ^ keystream).to_le_bytes();
            hash.update_padded(&plaintext);
            read_limbs(limbs, &plaintext);
        }

        let bits =
            [key.associated, key.ciphertext].map(|part| (8 * part.len() as u64).to_le_bytes());
        hash.update_padded(bits.as_flattened());
        let mut sum: Block = hash.finalize().into();
        sum.iter_mut().zip(key.nonce).for_each(|(byte, nonce)| *byte ^= nonce);
        sum[15] &= 0x7f;
        // declassify: whether the key is authentic.
        bool::from(cipher.encrypt(sum).ct_eq(key.tag)).then_some(&*private).ok_or(Error::DamagedKey)
    }

    /// Makes a draw by encrypting the blocks (index, count) under the subkey for nonces.
    #[inline(never)]
    pub(super) fn draw_for_nonce(&self, fresh: &[u8; 15], count: u64) -> Draw {
        let (mut cipher, mut draw) = (Cipher::new(self.0), Draw::default());
        cipher.descend(subkey::NONCE, fresh);
        for (index, limbs) in (0..).zip(draw.chunks_mut(2)) {
            read_limbs(limbs, &cipher.encrypt((u128::from(count) << 64 | index).to_le_bytes()));
        }
        draw
    }
}

struct Cipher(Aes256Enc);

impl Cipher {
    #[inline(never)]
    fn new(key: &[u8; 32]) -> Self {
        Self(Aes256Enc::new(key.into()))
    }

    #[inline(never)]
    fn encrypt(&self, mut block: Block) -> Block {
        self.0.encrypt_block((&mut block).into());
        block
    }

    /// Goes from the master key to one of its [`subkey`]s.
    fn descend(&mut self, label: u8, context: &[u8; 15]) {
        let mut key = [0; 32];
        for (label, half) in (label..).zip(key.as_chunks_mut().0) {
            let mut block = subkey::block(label);
            block[1..].copy_from_slice(context);
            *half = self.encrypt(block);
        }
        *self = Self::new(&key);
    }
}
