//! The generated assembly, linked into this process.

use crate::features::{features, missing_cpu_feature};
use std::arch::global_asm;
use tinkey_core::{Error, VaultId};
use tinkey_registers::{Custody, Slice, Workspace};
use zeroize::Zeroizing;

global_asm!(include_str!(concat!(env!("OUT_DIR"), "/slice.s")), options(raw));

extern "C" {
    /// Runs the steps queued in `workspace`, under the master key `words` XOR `custody`'s pad.
    pub fn tinkey_slice(workspace: *mut Workspace, custody: *const Custody, words: *const [u64; 4]);

    /// From [`tinkey_slice`]: where secrets begin, the exit that abandons a slice, and where they end.
    pub static tinkey_slice_offsets: [u32; 3];
}

/// Runs slices on this CPU, with memory in place of the debug registers.
pub struct Native {
    custody: Custody,
    /// On the heap, so that moving this value leaves no copy.
    words: Box<Zeroizing<[u64; 4]>>,
}

impl Native {
    /// Fails with [`Error::Unsupported`] if there is a [`missing_cpu_feature`].
    pub fn new(master_key: &[u8; 32], vault: VaultId) -> Result<Self, Error> {
        if missing_cpu_feature().is_some() {
            return Err(Error::Unsupported);
        }
        let mut words = Box::new(Zeroizing::new([0; 4]));
        for (word, bytes) in words.iter_mut().zip(master_key.as_chunks().0) {
            *word = u64::from_le_bytes(*bytes);
        }
        // A pad beside the words would hide nothing.
        Ok(Self { custody: Custody { pad: [0; 32], vault }, words })
    }

    /// The vault that the master key is checked against.
    pub fn vault(&self) -> VaultId {
        self.custody.vault
    }

    pub(crate) fn master_key(&self) -> Zeroizing<[u8; 32]> {
        Zeroizing::new(std::array::from_fn(|i| self.words[i / 8].to_le_bytes()[i % 8]))
    }

    /// Calls the assembly once. Panics if the slice's host claimed more than this CPU's [`features`].
    pub fn run(&self, slice: &Slice<'_>) {
        assert!(slice.features() <= features(), "this CPU lacks {:?}", slice.features());
        // SAFETY: `new` found the baseline features, and the line above the others. A `Slice` borrows
        // its workspace exclusively and is proof that the steps stay inside it. The other two
        // pointers come from references.
        unsafe { tinkey_slice(slice.as_mut_ptr(), &self.custody, &**self.words) }
    }
}
