//! Recognises keystream with the `aes` crate, under keys derived here, and lets each word of it
//! seal one value.

use crate::mark::{Mark, Role};
use crate::rounds::round_keys;
use crate::Violation;
use aes::cipher::{BlockCipherDecrypt, BlockCipherEncrypt, KeyInit};
use aes::{Aes128, Aes256};
use std::collections::HashMap;
use tinkey_core::{subkey, MasterKey};
use tinkey_registers::workspace::{Block, Tile};

/// A block counts as keystream if it decrypts to a counter below this. Any other does so with a
/// chance of 2^-96.
const COUNTERS: u128 = 1 << 32;
/// The number of the first word of AES-GCM-SIV's keystream, above all that seal.
const FIRST_WRAPPING_WORD: u64 = 2 * COUNTERS as u64;

pub(crate) fn encrypt(key: &[u8; 32], block: Block) -> Block {
    let mut block = block.into();
    Aes256::new(key.into()).encrypt_block(&mut block);
    block.into()
}

fn subkey(master_key: &MasterKey, label: u8, mut context: Block) -> [u8; 32] {
    let halves = [label, label + 1].map(|label| {
        context[0] = label;
        encrypt(master_key, context)
    });
    std::array::from_fn(|index| halves[index / 16][index % 16])
}

/// The keystream of one operation.
pub(crate) struct Ledger {
    sealing: Aes128,
    /// The halves of the sealing key's round keys. Any round key gives the key away.
    pub(crate) round_keys: [u64; 22],
    /// Every word below this one is spent.
    floor: u64,
    /// Whether each word from `floor` on is.
    spent: Vec<bool>,
    /// While a key is wrapped: the message's cipher and its first counter block.
    wrapping: Option<(Aes256, u128)>,
    /// The ciphertext by first counter block and word. A retry may store the very same again.
    wrapped: HashMap<(u128, u64), u64>,
}

impl Ledger {
    pub(crate) fn new(master_key: &MasterKey, fresh: Block, count: u64) -> Self {
        let key =
            encrypt(&subkey(master_key, subkey::SEAL, fresh), u128::from(count).to_le_bytes());
        let (sealing, round_keys) = (Aes128::new(&key.into()), round_keys(key));
        Self {
            sealing,
            round_keys,
            floor: 0,
            spent: Vec::new(),
            wrapping: None,
            wrapped: HashMap::new(),
        }
    }

    /// Recognises the keystream of the message with this nonce and tag too (RFC 8452, section 4).
    pub(crate) fn begin_wrapping(&mut self, master_key: &MasterKey, mut nonce: Block, tag: Block) {
        let wrapping_key = subkey(master_key, subkey::WRAP, [0; 16]);
        let quarters = [2u32, 3, 4, 5].map(|index| {
            nonce[..4].copy_from_slice(&index.to_le_bytes());
            encrypt(&wrapping_key, nonce)
        });
        let key: [u8; 32] = std::array::from_fn(|index| quarters[index / 8][index % 8]);
        self.wrapping = Some((Aes256::new(&key.into()), u128::from_le_bytes(tag) | 1 << 127));
    }

    pub(crate) fn end_wrapping(&mut self) {
        self.wrapping = None;
    }

    /// The marks of the halves of `block`, if it is keystream.
    pub(crate) fn recognise(&self, block: u128) -> Option<[Mark; 2]> {
        let counter = decrypt(&self.sealing, block);
        let first = if counter < COUNTERS {
            2 * counter as u64
        } else {
            let (cipher, start) = self.wrapping.as_ref()?;
            let counter = decrypt(cipher, block);
            let index = (counter as u32).wrapping_sub(*start as u32);
            (counter >> 32 == start >> 32).then_some(FIRST_WRAPPING_WORD + 2 * u64::from(index))?
        };
        let role = |word| if self.is_spent(word) { Role::Spent } else { Role::Fresh };
        Some([first, first + 1].map(|word| Mark::keystream(word, role(word))))
    }

    /// The plaintext of a tile.
    pub(crate) fn unseal(&self, tile: [u8; size_of::<Tile>()]) -> [Block; 4] {
        let number = |index: usize| u128::from_le_bytes(tile.as_chunks().0[index]);
        std::array::from_fn(|index| {
            let mut keystream = (number(0) ^ index as u128).to_le_bytes().into();
            self.sealing.encrypt_block(&mut keystream);
            (number(1 + index) ^ u128::from_le_bytes(keystream.into())).to_le_bytes()
        })
    }

    fn is_spent(&self, word: u64) -> bool {
        word < self.floor || self.spent.get((word - self.floor) as usize) == Some(&true)
    }

    /// Records that `ciphertext`, sealed by `word`, reached memory.
    pub(crate) fn spend(&mut self, word: u64, ciphertext: u64) -> Result<(), Violation> {
        if word >= FIRST_WRAPPING_WORD {
            let (_, start) = self.wrapping.as_ref().ok_or(Violation::UnsealedStore)?;
            let first = *self.wrapped.entry((*start, word)).or_insert(ciphertext);
            return (first == ciphertext).then_some(()).ok_or(Violation::KeystreamReused);
        }
        if self.is_spent(word) {
            return Err(Violation::KeystreamReused);
        }
        let index = (word - self.floor) as usize;
        self.spent.resize(self.spent.len().max(index + 1), false);
        self.spent[index] = true;
        Ok(())
    }

    /// After a slice that was not traced: takes every counter below `counter` as spent.
    pub(crate) fn spend_below(&mut self, counter: u64) {
        self.floor = (2 * counter).max(self.floor + self.spent.len() as u64);
        self.spent.clear();
    }
}

fn decrypt(
    cipher: &impl BlockCipherDecrypt<BlockSize = aes::cipher::consts::U16>,
    block: u128,
) -> u128 {
    let mut block = block.to_le_bytes().into();
    cipher.decrypt_block(&mut block);
    u128::from_le_bytes(block.into())
}
