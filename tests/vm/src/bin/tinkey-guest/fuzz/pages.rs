//! Memory with edges: a read-only page, a writable one, and one that cannot be touched.

use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_NONE, PROT_READ, PROT_WRITE};

const PAGE: usize = 4096;

pub struct Pages(*mut libc::c_void);

impl Pages {
    pub fn new() -> Self {
        // SAFETY: the mapping is new, and the other calls stay within it.
        unsafe {
            let flags = MAP_PRIVATE | MAP_ANONYMOUS;
            let start = libc::mmap(std::ptr::null_mut(), 3 * PAGE, PROT_NONE, flags, -1, 0);
            assert_ne!(start, MAP_FAILED);
            assert_eq!(libc::mprotect(start, PAGE, PROT_READ), 0);
            assert_eq!(libc::mprotect(start.add(PAGE), PAGE, PROT_READ | PROT_WRITE), 0);
            Self(start)
        }
    }

    pub fn read_only(&self) -> u64 {
        self.0.expose_provenance() as u64
    }

    /// The end of the writable page.
    pub fn end(&self) -> u64 {
        self.read_only() + 2 * PAGE as u64
    }
}
