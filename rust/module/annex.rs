// SPDX-License-Identifier: MIT OR GPL-2.0

//! Provides the further memory that ML-DSA and ML-KEM work in, which is called an *annex*.
//!
//! Their workspaces are several times as long as a scratch's, and a signature may not fit a scratch's
//! output. So such a request allocates both at its caller's expense, and no other request pays for them.

use crate::budget::{Budget, Memory, Purpose};
use core::ptr::slice_from_raw_parts_mut;
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use tinkey_core::Request;
use tinkey_registers::{workspace_size, Workspace};

/// A workspace and room for an output. They start as zeros, and are wiped when this drops.
///
/// # Invariants
///
/// `workspace_size` is a multiple of a workspace's alignment, and no less than the usual size. `memory`
/// has at least that many bytes.
pub(crate) struct Annex<'a> {
    memory: Memory<'a>,
    workspace_size: usize,
}

impl<'a> Annex<'a> {
    /// Whether the register backend needs one for `request`.
    pub(crate) fn is_needed(request: &Request<'_>) -> bool {
        workspace_size(request) > size_of::<Workspace>()
    }

    /// Sleeps while the caller's budget is used up.
    pub(crate) fn new(
        budget: &'a Budget,
        request: &Request<'_>,
        output_len: usize,
    ) -> Result<Self> {
        let needed = workspace_size(request).max(size_of::<Workspace>());
        let workspace_size = needed.next_multiple_of(align_of::<Workspace>());
        let len = workspace_size.checked_add(output_len).ok_or(ENOMEM)?;
        // INVARIANT: The lines above see to it.
        Ok(Self { memory: budget.allocate(Purpose::Annex, len)?, workspace_size })
    }

    /// The workspace, and the room for the output.
    pub(crate) fn parts(&mut self) -> (&mut Workspace<[u8]>, &mut [u8]) {
        const { assert!(size_of::<Workspace>() > 2 * PAGE_SIZE) };
        let (bytes, output) = self.memory.bytes().split_at_mut(self.workspace_size);
        // The length that the pointer carries is that of the workspace's body.
        let workspace = slice_from_raw_parts_mut(bytes.as_mut_ptr(), bytes.len() - Workspace::BODY);
        // SAFETY: So much memory is aligned to a page. By the invariant, a workspace with this body takes
        // exactly `bytes`. Any bytes are a valid workspace, which is made of integers.
        (unsafe { &mut *(workspace as *mut Workspace<[u8]>) }, output)
    }
}

#[kunit_tests(tinkey_annex)]
mod tests {
    use super::*;
    use crate::error::errno;
    use tinkey_abi::operation::GENERATE;
    use tinkey_core::key::Algorithm;
    use tinkey_core::lattice::Lattice;

    #[test]
    fn it_has_just_the_workspace_that_is_needed_and_then_the_output() -> Result {
        let budget = Budget::new()?;
        for lattice in Lattice::ALL {
            let key = [Algorithm::from(lattice) as u8];
            let request = Request::parse(GENERATE, &key, &[]).map_err(errno)?;
            let mut annex = Annex::new(&budget, &request, 5)?;
            let (workspace, output) = annex.parts();
            let (start, size) = ((&raw const *workspace).addr(), size_of_val(workspace));
            assert_eq!(size, workspace_size(&request).max(size_of::<Workspace>()));
            assert_eq!((start % PAGE_SIZE, output.as_ptr().addr() - start), (0, size));
            assert_eq!(output, [0; 5]);
        }
        Ok(())
    }

    #[test]
    fn of_all_new_keys_only_those_of_the_lattices_need_one() {
        for key in (0..=u8::MAX).map(|algorithm| [algorithm]) {
            let Ok(request) = Request::parse(GENERATE, &key, &[]) else { continue };
            let is_lattice = matches!(request, Request::GenerateLattice { .. });
            assert_eq!(Annex::is_needed(&request), is_lattice);
        }
    }
}
