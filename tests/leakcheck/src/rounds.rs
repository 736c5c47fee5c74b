//! The parts of AES that the instructions compute, from the `aes` crate.

use aes::hazmat;

pub(crate) fn round(state: u128, key: u128) -> u128 {
    let mut state = state.to_le_bytes().into();
    hazmat::cipher_round(&mut state, &key.to_le_bytes().into());
    u128::from_le_bytes(state.into())
}

/// ShiftRows and SubBytes.
pub(crate) fn last_round(state: u128) -> u128 {
    on_bytes(round(state, 0), hazmat::inv_mix_columns)
}

/// A round of decryption, before its key.
pub(crate) fn inverse_round(state: u128) -> u128 {
    on_bytes(state, |state| hazmat::equiv_inv_cipher_round(state, &Default::default()))
}

pub(crate) fn on_bytes(state: u128, change: impl FnOnce(&mut aes::Block)) -> u128 {
    let mut state = state.to_le_bytes().into();
    change(&mut state);
    u128::from_le_bytes(state.into())
}

/// SubBytes of one column.
pub(crate) fn sub_word(word: u32) -> u32 {
    // ShiftRows does nothing to four equal columns.
    last_round(u128::from(word) * (u128::MAX / 0xffff_ffff)) as u32
}

/// The 64-bit halves of all round keys of AES-128 (FIPS 197, section 5.2).
pub(crate) fn round_keys(key: [u8; 16]) -> [u64; 22] {
    let mut words: Vec<_> = key.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
    for constant in [1, 2, 4, 8, 0x10, 0x20, 0x40, 0x80, 0x1b, 0x36] {
        let mut word = sub_word(words[words.len() - 1]).rotate_right(8) ^ constant;
        for _ in 0..4 {
            word ^= words[words.len() - 4];
            words.push(word);
        }
    }
    std::array::from_fn(|half| u64::from(words[2 * half + 1]) << 32 | u64::from(words[2 * half]))
}
