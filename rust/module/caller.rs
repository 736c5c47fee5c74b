// SPDX-License-Identifier: MIT OR GPL-2.0

//! Tells the gate who is calling, what time it is, and which keys are revoked.
//!
//! The caller is the task that makes the ioctl, not the one that opened the device. Its IDs are its
//! effective ones in the initial user namespace, so a namespace of its own gains it nothing.

use crate::revoked::Revoked;
use crate::shims;
use tinkey_core::gate::Gate;
use tinkey_core::key::{Fingerprint, Public};
use tinkey_core::padding::{Digest, MAX_DIGEST_LEN};
use tinkey_core::policy::Origin;

/// The current task.
pub(crate) struct Caller<'a>(pub(crate) &'a Revoked);

impl Gate for Caller<'_> {
    const GENERATED: Origin = Origin::Generated;
    const DIGEST: Digest = |hash, [first, second]| {
        let mut digest = [0; MAX_DIGEST_LEN];
        let out = digest.as_mut_ptr();
        // SAFETY: The pointers and lengths are those of slices, and any digest fits `out`.
        unsafe {
            shims::tinkey_digest(
                hash as u8,
                first.as_ptr(),
                first.len(),
                second.as_ptr(),
                second.len(),
                out,
            );
        }
        digest
    };

    fn now(&self) -> u64 {
        shims::tinkey_real_seconds().try_into().unwrap_or(0)
    }

    fn is_administrator(&self) -> bool {
        shims::tinkey_caller_is_admin()
    }

    fn is_user(&self, id: u32) -> bool {
        shims::tinkey_caller_is_user(id)
    }

    fn is_in_group(&self, id: u32) -> bool {
        shims::tinkey_caller_is_in_group(id)
    }

    fn is_revoked(&self, key: &Public<'_>) -> bool {
        self.0.contains(|| fingerprint(key))
    }
}

pub(crate) fn fingerprint(key: &Public<'_>) -> Fingerprint {
    let ((algorithm, number), mut out) = (key.identity(), Fingerprint::default());
    // SAFETY: The pointer and the length are those of a slice, and `out` is a fingerprint.
    unsafe {
        shims::tinkey_fingerprint(algorithm, number.as_ptr(), number.len(), out.as_mut_ptr())
    };
    out
}
