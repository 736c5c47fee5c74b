//! How everything derives from the master key.
//!
//! The master key encrypts nothing but the blocks described here, with AES-256. A block is a label
//! byte followed by 15 bytes of context. A 256-bit subkey is the encryption of the block with its
//! label, followed by that of the block with the label plus one.

/// The label of the vault's public identifier, which is one block. The context is zeros.
pub const VAULT_ID: u8 = 0x01;
/// The label of the AES-256-GCM-SIV key that wraps private keys. The context is zeros.
pub const WRAP: u8 = 0x02;
/// The label of the subkey that yields an operation's sealing key. The context is fresh bytes.
pub const SEAL: u8 = 0x04;
/// The label of the subkey that new keys are drawn from. The context is fresh bytes.
pub const GENERATE: u8 = 0x06;

/// The label of the subkey that ECDSA nonces are drawn from. The context is fresh bytes.
pub const NONCE: u8 = 0x08;
/// The label of the salt of the vault that a rekey makes, which is one block. The context is the
/// start of that vault's identifier.
pub const SUCCESSOR: u8 = 0x0a;
/// The label of the subkey that authenticates a vault's list of slots. The context is zeros.
pub const SLOTS: u8 = 0x0c;
/// The label of the subkey that the scalars of an exchange are drawn from. The context is fresh bytes.
pub const EXCHANGE: u8 = 0x0e;

/// The block with this label and a context of zeros.
pub const fn block(label: u8) -> [u8; 16] {
    let mut block = [0; 16];
    block[0] = label;
    block
}
