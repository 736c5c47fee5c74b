//! The master key and its identifier. A *vault* is the file that keeps one master key.

/// Identifies a vault. It is the block [`VAULT_ID`](crate::subkey::VAULT_ID), encrypted under the
/// vault's master key.
pub type VaultId = [u8; 16];

/// A master key in RAM. A rewrap is the only request that brings one to a backend.
pub type MasterKey = [u8; 32];
