//! The caller's memory. A null pointer is an error here, never a crash.

use crate::error::{ensure, Result};
use crate::state::Progress;
use crate::template::Template;
use cryptoki_sys::*;
use std::ptr::NonNull;

/// # Safety
///
/// Unless it is null, `start` must be readable for `count` items during `'a`.
pub unsafe fn slice<'a, T>(start: *const T, count: CK_ULONG) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    let possible = count as usize <= isize::MAX as usize / size_of::<T>();
    ensure(!start.is_null() && start.is_aligned() && possible, CKR_ARGUMENTS_BAD)?;
    // SAFETY: the caller vouches for the memory, and the rest has just been checked.
    Ok(unsafe { std::slice::from_raw_parts(start, count as usize) })
}

/// # Safety
///
/// As for [`slice`], and likewise for each attribute's value.
pub unsafe fn template<'a>(start: *const CK_ATTRIBUTE, count: CK_ULONG) -> Result<Template<'a>> {
    // SAFETY: the caller vouches for the array.
    let attributes = unsafe { slice(start, count) }?.iter().map(|attribute| {
        // SAFETY: the caller vouches for the values.
        Ok((attribute.type_, unsafe { slice(attribute.pValue.cast(), attribute.ulValueLen) }?))
    });
    attributes.collect::<Result<_>>().map(Template)
}

/// A place for one result.
pub struct Out<T>(NonNull<T>);

impl<T> Out<T> {
    /// # Safety
    ///
    /// Unless it is null, `place` must be writable while the result lives.
    pub unsafe fn new(place: *mut T) -> Result<Self> {
        NonNull::new(place).map(Self).ok_or(CKR_ARGUMENTS_BAD)
    }

    pub fn set(&self, value: T) {
        // SAFETY: `new` is the only way to make an `Out`, and was promised that this is writable.
        unsafe { self.0.write_unaligned(value) }
    }
}

/// A place for a result of varying length. With a null start, the caller asks only for that length.
pub struct Buffer<T> {
    start: *mut T,
    capacity: usize,
    length: Out<CK_ULONG>,
}

impl<T: Copy> Buffer<T> {
    /// # Safety
    ///
    /// As for [`Out::new`]. Unless it is null, `start` must be writable for `*length` items too.
    pub unsafe fn new(start: *mut T, length: *mut CK_ULONG) -> Result<Self> {
        // SAFETY: the caller vouches for `length`.
        let length = unsafe { Out::new(length) }?;
        // SAFETY: likewise, and it is initialized if there is a buffer.
        let capacity = if start.is_null() { 0 } else { unsafe { length.0.read_unaligned() } };
        Ok(Self { start, capacity: capacity as usize, length })
    }

    pub fn is_query(&self) -> bool {
        self.start.is_null()
    }

    /// Reports the length. Returns whether the result itself is wanted, which then fits.
    pub fn announce(&self, length: usize) -> Result<bool> {
        self.length.set(length as CK_ULONG);
        ensure(self.is_query() || length <= self.capacity, CKR_BUFFER_TOO_SMALL)?;
        Ok(!self.is_query())
    }

    /// Hands over `items`, or only their number.
    pub fn deliver(&self, items: &[T]) -> Result<Progress> {
        if !self.announce(items.len())? {
            return Ok(Progress::Active);
        }
        // SAFETY: `new` was promised `capacity` writable items, and `announce` found that these fit.
        // The copy is of bytes and allows an overlap, so it asks nothing more of either side.
        unsafe { self.start.cast::<u8>().copy_from(items.as_ptr().cast(), size_of_val(items)) };
        Ok(Progress::Finished)
    }
}
