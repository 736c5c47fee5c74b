//! The generated assembly, linked into this process.

use crate::features::{features, missing_cpu_feature};
use std::arch::{asm, global_asm};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tinkey_core::{Error, VaultId};
use tinkey_registers::{Custody, LargeWorkspace, Slice, Workspace};
use zeroize::{Zeroize, Zeroizing};

global_asm!(include_str!(concat!(env!("OUT_DIR"), "/slice.s")), options(raw));

extern "C" {
    /// Runs the steps queued in `workspace`, under the master key `words` XOR `custody`'s pad. The
    /// step that seeds a new master key writes `words`.
    pub fn tinkey_slice(workspace: *mut Workspace, custody: *const Custody, words: *const [u64; 4]);

    /// From [`tinkey_slice`]: where secrets begin, the exit that abandons a slice, and where they end.
    pub static tinkey_slice_offsets: [u32; 3];
}

/// The type of [`tinkey_slice`].
type Function = unsafe extern "C" fn(*mut Workspace, *const Custody, *const [u64; 4]);

/// On some of Intel's CPUs, the time of a vector multiplication depends on its data unless MXCSR has
/// this value. Intel calls that MXCSR Configuration Dependent Timing (MCDT).
const DATA_INDEPENDENT_MXCSR: u32 = 0x1fbf;

/// Calls `function` with [`DATA_INDEPENDENT_MXCSR`], and then restores the caller's MXCSR.
///
/// # Safety
///
/// It must be safe to call `function` with these arguments.
unsafe fn call_with_mxcsr(
    function: Function,
    workspace: *mut Workspace,
    custody: &Custody,
    words: &[AtomicU64; 4],
) {
    let mut values = [DATA_INDEPENDENT_MXCSR, 0];
    // SAFETY: the caller vouches for the call. The stack is aligned for one, and r12 survives it. All
    // is one block, so no compiled code runs before MXCSR is restored.
    unsafe {
        asm!(
            "stmxcsr [r12 + 4]",
            "ldmxcsr [r12]",
            // The fences keep every multiplication between the two loads.
            "lfence",
            "call {function}",
            "lfence",
            "ldmxcsr [r12 + 4]",
            function = in(reg) function,
            in("r12") &raw mut values,
            in("rdi") workspace,
            in("rsi") custody,
            in("rdx") words,
            clobber_abi("C"),
        );
    }
}

/// An empty workspace of the usual size, or if `size` is more than that, of the largest.
#[cold]
pub(crate) fn new_workspace(size: usize) -> Box<Workspace<[u8]>> {
    if size <= size_of::<Workspace>() {
        return Box::<Workspace>::default();
    }
    // SAFETY: zeros are a valid workspace. This one is too large for the stack of some threads.
    unsafe { Box::<LargeWorkspace>::new_zeroed().assume_init() }
}

/// Runs slices on this CPU, with memory in place of the debug registers.
pub struct Native {
    custody: Custody,
    /// On the heap, so that moving this value leaves no copy. They are atomic as a step can write them.
    words: Box<[AtomicU64; 4]>,
}

impl Drop for Native {
    fn drop(&mut self) {
        self.words.iter_mut().for_each(|word| word.get_mut().zeroize());
    }
}

impl Native {
    /// Fails with [`Error::Unsupported`] if there is a [`missing_cpu_feature`].
    pub fn new(master_key: &[u8; 32], vault: VaultId) -> Result<Self, Error> {
        if missing_cpu_feature().is_some() {
            return Err(Error::Unsupported);
        }
        let mut words = Box::<[AtomicU64; 4]>::default();
        for (word, bytes) in words.iter_mut().zip(master_key.as_chunks().0) {
            *word.get_mut() = u64::from_le_bytes(*bytes);
        }
        // A pad beside the words would hide nothing.
        Ok(Self { custody: Custody { pad: [0; 32], vault }, words })
    }

    /// The vault that the master key is checked against.
    pub fn vault(&self) -> VaultId {
        self.custody.vault
    }

    pub(crate) fn master_key(&self) -> Zeroizing<[u8; 32]> {
        Zeroizing::new(std::array::from_fn(|i| {
            self.words[i / 8].load(Relaxed).to_le_bytes()[i % 8]
        }))
    }

    /// Calls the assembly once. Panics if the slice's host claimed more than this CPU's [`features`].
    pub fn run(&self, slice: &Slice<'_>) {
        assert!(slice.features() <= features(), "this CPU lacks {:?}", slice.features());
        // SAFETY: `new` found the baseline features, and the line above the others. A `Slice` borrows
        // its workspace exclusively and is proof that the steps stay inside it. The other two
        // pointers come from references.
        unsafe { call_with_mxcsr(tinkey_slice, slice.as_mut_ptr(), &self.custody, &self.words) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::arch::naked_asm;

    /// Stores MXCSR where its first argument points.
    #[unsafe(naked)]
    unsafe extern "C" fn probe(_: *mut Workspace, _: *const Custody, _: *const [u64; 4]) {
        naked_asm!("stmxcsr [rdi]", "ret")
    }

    fn swap_mxcsr(new: u32) -> u32 {
        let mut old = 0;
        // SAFETY: the test changes only the flags of past exceptions, which Rust does not rely on.
        unsafe { asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut old, in(reg) &new) };
        old
    }

    #[test]
    fn a_slice_runs_with_intels_mxcsr_and_the_caller_keeps_its_own() {
        let custody = Custody { pad: [0; 32], vault: [0; 16] };
        for callers in [0x1f80, 0x1f81, 0x1fa4, 0x1fbf] {
            let (mut inside, original) = (0u32, swap_mxcsr(callers));
            // SAFETY: the probe writes four bytes, to `inside`.
            unsafe {
                call_with_mxcsr(probe, (&raw mut inside).cast(), &custody, &Default::default())
            };
            assert_eq!((inside, swap_mxcsr(original)), (0x1fbf, callers));
        }
    }
}
