//! A workspace that is no longer than its request needs, so that an access beyond that shows.

use std::ptr;
use tinkey_registers::Workspace;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([u8; 64]);

const _: () = assert!(align_of::<Line>() == align_of::<Workspace>());

/// The memory of one workspace.
pub(crate) struct Room(Vec<Line>);

impl Room {
    /// An empty workspace of `size` bytes.
    pub(crate) fn new(size: usize) -> Self {
        assert!(size >= Workspace::BODY && size.is_multiple_of(size_of::<Line>()));
        Self(vec![Line([0; 64]); size / size_of::<Line>()])
    }

    pub(crate) fn workspace(&mut self) -> &mut Workspace<[u8]> {
        let body_len = size_of_val(&self.0[..]) - Workspace::BODY;
        let start = ptr::slice_from_raw_parts_mut(self.0.as_mut_ptr().cast::<u8>(), body_len);
        // SAFETY: the lines are borrowed exclusively, and have the size and the alignment of a workspace
        // whose body has that length. A workspace is made of integers, so any bytes are one.
        unsafe { &mut *(start as *mut Workspace<[u8]>) }
    }

    pub(crate) fn bytes(&mut self) -> &[u8] {
        // SAFETY: the lines have that size, and stay borrowed exclusively while the result lives.
        unsafe { bytes_of(self.0.as_mut_ptr().cast(), size_of_val(&self.0[..])) }
    }
}

/// # Safety
///
/// `workspace` is valid for `size` bytes, and nothing else uses it while the result lives.
pub(crate) unsafe fn bytes_of<'w>(workspace: *mut Workspace, size: usize) -> &'w mut [u8] {
    // SAFETY: the caller's duty. A workspace is made of integers, and has no padding.
    unsafe { std::slice::from_raw_parts_mut(workspace.cast(), size) }
}
