// SPDX-License-Identifier: MIT OR GPL-2.0

//! Keeps AMD's cores out of *CC6*, the idle state in which a core saves its registers to RAM.
//!
//! The module asks the kernel that every CPU wake quickly, which rules the deep states out. Intel's
//! cores save their registers on the chip, so nothing is asked of those.

use crate::shims;
use core::ptr::NonNull;
use kernel::prelude::*;

/// Firmware gives 1 µs for waking from the shallowest state, and 18 µs or more for CC6.
const LATENCY_MICROSECONDS: c_int = 2;

/// The limit on idle states, which is in force from [`IdleLimit::impose`] to [`IdleLimit::lift`].
pub(crate) struct IdleLimit {
    is_waived: bool,
    request: Option<Request>,
}

impl IdleLimit {
    pub(crate) fn new(is_waived: bool) -> Self {
        Self { is_waived, request: None }
    }

    /// Whether no core can enter CC6 while the limit is imposed.
    pub(crate) fn protects(&self) -> bool {
        !self.is_waived || !shims::tinkey_has_cc6()
    }

    /// Sleeps.
    pub(crate) fn impose(&mut self) -> Result {
        if self.request.is_none() && !self.is_waived && shims::tinkey_has_cc6() {
            // SAFETY: `Request` releases it.
            let request = unsafe { shims::tinkey_latency_request(LATENCY_MICROSECONDS) };
            self.request = Some(Request(NonNull::new(request).ok_or(ENOMEM)?));
        }
        Ok(())
    }

    /// Sleeps.
    pub(crate) fn lift(&mut self) {
        self.request = None;
    }
}

struct Request(NonNull<c_void>);

// SAFETY: Any task may release a request.
unsafe impl Send for Request {}

impl Drop for Request {
    fn drop(&mut self) {
        // SAFETY: The request is in force, and is released only here.
        unsafe { shims::tinkey_latency_release(self.0.as_ptr()) };
    }
}
