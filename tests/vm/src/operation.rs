//! The keys of an operation that was frozen in a slice, as the holder of the master key can derive them.

use crate::secrets::{encrypt, schedule, subkey, GENERATE, NONCE, SEAL};
use crate::{Cpu, Frozen, Secrets};
use aes::cipher::{BlockCipherEncrypt, KeyInit};
use aes::Aes128;
use std::mem::offset_of;
use tinkey_core::Request;
use tinkey_registers::workspace::{Control, Tile};
use tinkey_registers::{workspace_size, Workspace};

/// An operation of the register backend, in mid-slice.
pub struct Operation {
    workspace: Vec<u8>,
    sealing_key: [u8; 16],
    /// Its subkeys, its sealing key and their round keys, and the CPU's debug registers.
    pub secrets: Secrets,
    /// Whether XMM10 to XMM15 hold the last six round keys that were derived here. Products move the
    /// others.
    pub round_keys_are_in_registers: bool,
}

impl Operation {
    /// The bytes of the workspace that the module gives to a request.
    pub fn workspace_size(operation: u32, key: &[u8], input: &[u8]) -> usize {
        workspace_size(&Request::parse(operation, key, input).unwrap()).max(size_of::<Workspace>())
    }

    /// Reads the operation of a CPU for which [`Cpu::is_at_work_in`] holds.
    pub fn read(frozen: &Frozen<'_>, cpu: &Cpu, master_key: &[u8; 32]) -> Self {
        Self::read_sized(frozen, cpu, master_key, size_of::<Workspace>())
    }

    /// [`Operation::read`], if the workspace has `size` bytes.
    pub fn read_sized(frozen: &Frozen<'_>, cpu: &Cpu, master_key: &[u8; 32], size: usize) -> Self {
        // Throughout a slice, the workspace's address is on top of the stack.
        let address = u64::from_le_bytes(frozen.read(cpu.register("RSP"), 8).try_into().unwrap());
        let workspace = frozen.read(address, size as u64);
        let registers = (10..16).flat_map(|n| cpu.xmm(n)).collect::<Vec<_>>();
        let mut operation = Self::new(workspace, cpu.debug_registers(), master_key);
        operation.round_keys_are_in_registers =
            registers == schedule(&operation.sealing_key)[5 * 16..];
        operation
    }

    /// The operation of a workspace, on a CPU of which only the debug registers are known.
    pub fn new(workspace: Vec<u8>, debug_registers: [u64; 4], master_key: &[u8; 32]) -> Self {
        let field = |offset: usize| &workspace[Workspace::CONTROL + offset..][..16];
        let fresh = field(offset_of!(Control, fresh))[1..].try_into().unwrap();
        let seal = subkey(master_key, SEAL, fresh);
        let sealing_key = encrypt(&seal, field(offset_of!(Control, count)));
        let secrets = Secrets::aes("seal subkey", &seal)
            + Secrets::aes("generation subkey", &subkey(master_key, GENERATE, fresh))
            + Secrets::aes("nonce subkey", &subkey(master_key, NONCE, fresh))
            + Secrets::aes("sealing key", &sealing_key)
            + Secrets::debug_registers(debug_registers);
        Self { workspace, sealing_key, secrets, round_keys_are_in_registers: false }
    }

    /// Its workspace, as it is in RAM.
    pub fn workspace(&self) -> &[u8] {
        &self.workspace
    }

    /// The plaintext of all its tiles: what a dump would show if nothing were sealed.
    pub fn unsealed(&self) -> Vec<u8> {
        let cipher = Aes128::new(&self.sealing_key.into());
        let mut plaintext = Vec::new();
        for tile in self.workspace[Workspace::BODY..].chunks_exact(size_of::<Tile>()) {
            let (counter, blocks) = tile.as_chunks::<16>().0.split_first().unwrap();
            for (index, block) in (0..).zip(blocks) {
                let mut stream = (u128::from_le_bytes(*counter) ^ index).to_le_bytes().into();
                cipher.encrypt_block(&mut stream);
                plaintext.extend(block.iter().zip(stream).map(|(a, b)| a ^ b));
            }
        }
        plaintext
    }
}
