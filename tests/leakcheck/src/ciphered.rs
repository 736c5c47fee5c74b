//! What a step that encrypts or decrypts the caller's data may store: the right answer, and nothing else.
//!
//! Such a result is neither sealed nor small, so marks cannot tell it from a round key. The checker
//! therefore unseals the step's key itself, and computes the result with the `aes` crate.

use crate::keystream::Ledger;

use aes::cipher::{BlockCipherDecrypt, BlockCipherEncrypt, KeyInit};
use aes::{Aes128, Aes256};
use tinkey_registers::step::{at, Operand, Routine, Step, GCM_GROUP};
use tinkey_registers::workspace::Block;

/// The bytes that `step` must leave in its declared result, if it is such a step.
pub(crate) fn answer(step: &Step, workspace: &[u8], ledger: &Ledger) -> Option<Vec<u8>> {
    let unseal = |operand: Operand| ledger.unseal(field(workspace, step.get(operand)));
    let cipher = |bits: Operand, key: Operand| Cipher::new(step.get(bits), unseal(key));
    let blocks_at = |start: usize, count: usize| {
        (0..count).map(move |index| u128::from_be_bytes(field(workspace, start + 16 * index)))
    };
    let text = |blocks: Operand, text: Operand| blocks_at(step.get(text), step.get(blocks));
    let keystream = |cipher: Cipher, counter: Operand, first: usize| {
        let counter = u128::from_be_bytes(unseal(counter)[0]);
        (first as u128..)
            .map(move |index| counter >> 32 << 32 | u128::from(counter.wrapping_add(index) as u32))
            .map(move |block| cipher.apply(block, false))
    };
    let blocks: Vec<_> = match Routine::of(step)?.0 {
        Routine::Counter => {
            let at = at::Counter::AT;
            let keystream = keystream(cipher(at.bits, at.key), at.counter, step.get(at.first));
            text(at.blocks, at.text).zip(keystream).map(|(text, key)| text ^ key).collect()
        }
        Routine::CounterGhash => {
            let at = at::CounterGhash::AT;
            let [before, len] = [at.first, at.groups].map(|groups| step.get(groups) * GCM_GROUP);
            let keystream = keystream(cipher(at.bits, at.key), at.counter, 1 + before / 16);
            let text = blocks_at(step.get(at.window) + len, len / 16);
            text.zip(keystream).map(|(text, key)| text ^ key).collect()
        }
        Routine::Encipher => {
            let (at, mut previous) = (at::Encipher::AT, 0);
            let cipher = cipher(at.bits, at.key);
            let next = |block| {
                previous =
                    cipher.apply(block ^ (previous * step.get(at.is_chained) as u128), false);
                previous
            };
            text(at.blocks, at.text).map(next).collect()
        }
        Routine::Decipher => {
            let at = at::Decipher::AT;
            let cipher = cipher(at.bits, at.key);
            text(at.blocks, at.text).map(|block| cipher.apply(block, true)).collect()
        }
        _ => return None,
    };
    Some(blocks.into_iter().flat_map(u128::to_be_bytes).collect())
}

enum Cipher {
    Short(Box<Aes128>),
    Long(Box<Aes256>),
}

impl Cipher {
    fn new(bits: usize, tile: [Block; 4]) -> Self {
        match bits {
            128 => Self::Short(Aes128::new(&tile[0].into()).into()),
            _ => Self::Long(Aes256::new(&field::<32>(tile.as_flattened(), 0).into()).into()),
        }
    }

    fn apply(&self, block: u128, is_inverse: bool) -> u128 {
        let mut block = block.to_be_bytes().into();
        match (self, is_inverse) {
            (Self::Short(aes), false) => aes.encrypt_block(&mut block),
            (Self::Short(aes), true) => aes.decrypt_block(&mut block),
            (Self::Long(aes), false) => aes.encrypt_block(&mut block),
            (Self::Long(aes), true) => aes.decrypt_block(&mut block),
        }
        u128::from_be_bytes(block.into())
    }
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
    *bytes[offset..].first_chunk().expect("an operand lies in the workspace")
}
