// SPDX-License-Identifier: MIT OR GPL-2.0

//! Counts requests, and decides which events are recorded.
//!
//! A success that is due a record always gets one, or else a flood could hide it. Failures cost
//! their caller nothing, so each user has a *ration* of records for them.

use crate::audit::{self, Event, Verdict};
use crate::caller::fingerprint;
use crate::error::errno;
use crate::shims;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use kernel::prelude::*;
use kernel::sync::{new_mutex, Mutex};
use tinkey_abi::{refusal, Counters};
use tinkey_core::key::WrappedKey;
use tinkey_core::padding::Claim;
use tinkey_core::{Error as Failure, Request, REFUSALS};

/// How many failures in a row get a record each.
const BURST: u64 = 32;
/// After those, one gets a record every so many seconds.
const PERIOD: u64 = 10;
/// Users share a ration if their numbers are equal modulo this, which bounds all users together.
const RATIONS: usize = 61;

#[derive(Clone, Copy, Default)]
struct Ration {
    /// The second at which the whole burst is available again.
    full_at: u64,
    suppressed: u32,
}

impl Ration {
    fn judge(&mut self, is_failure: bool, now: u64) -> Verdict {
        if is_failure {
            let full_at = self.full_at.max(now) + PERIOD;
            if full_at > now + BURST * PERIOD {
                self.suppressed = self.suppressed.saturating_add(1);
                return Verdict::Suppress;
            }
            self.full_at = full_at;
        }
        Verdict::Record { suppressed: core::mem::take(&mut self.suppressed) }
    }
}

#[derive(Default)]
struct Counts {
    requests: AtomicU64,
    errors: AtomicU64,
    refusals: [AtomicU64; refusal::PRIVILEGE + 1],
}

#[pin_data]
pub(crate) struct Ledger {
    #[pin]
    rations: Mutex<[Ration; RATIONS]>,
    counts: Counts,
}

impl Ledger {
    pub(crate) fn new() -> Result<Pin<KBox<Self>>> {
        let rations = [Ration::default(); RATIONS];
        KBox::pin_init(
            pin_init!(Self { rations <- new_mutex!(rations), counts: Counts::default() }),
            GFP_KERNEL,
        )
    }

    /// Counts a request that has ended, however malformed it was.
    pub(crate) fn count(&self, outcome: Result<usize>) {
        self.counts.requests.fetch_add(1, Relaxed);
        if outcome.is_err_and(|error| audit::rule(error).is_none()) {
            self.counts.errors.fetch_add(1, Relaxed);
        }
    }

    /// Records how `request` has ended, if that is due a record. Call it before the caller gets any
    /// of the result. Sleeps.
    pub(crate) fn enter_request(&self, request: &Request<'_>, outcome: Result<&[u8], Failure>) {
        let (action, is_always_recorded) = match request {
            Request::Import { .. }
            | Request::ImportOnCurve { .. }
            | Request::ImportSecret { .. }
            | Request::ImportLattice { .. } => ("import", true),
            Request::GenerateRsa { .. }
            | Request::GenerateOnCurve { .. }
            | Request::GenerateSecret { .. }
            | Request::GenerateLattice { .. } => ("generate", true),
            Request::Restrict { .. } => ("restrict", true),
            Request::Rewrap { .. } => ("rewrap", true),
            Request::Ecdsa { .. } | Request::Eddsa { .. } | Request::MlDsa { .. } => {
                ("sign", false)
            }
            Request::RsaPrivate { claim: Claim::Signature { .. }, .. } => ("sign", false),
            Request::RsaPrivate { claim: Claim::Message(_), .. } => ("decrypt", false),
            Request::RsaPrivate { claim: Claim::Raw, .. } => ("raw", false),
            Request::Derive { .. } => ("derive", false),
            Request::Decapsulate { .. } => ("decapsulate", false),
            Request::Symmetric { task, .. } => (task.needed_use().1, false),
            Request::Check { .. } => return,
        };
        let is_audited = request.key().and_then(WrappedKey::policy).is_some_and(|p| p.is_audited());
        let is_refusal = outcome.is_err_and(|failure| audit::rule(errno(failure)).is_some());
        if is_always_recorded || is_audited || is_refusal {
            let key = request.key().copied().or_else(|| WrappedKey::parse(outcome.ok()?).ok());
            let key = key.map(|key| fingerprint(&key.public));
            self.enter(Event { action, key, outcome: outcome.map(drop).map_err(errno) });
        }
    }

    /// Records an event, and counts it if it is a refusal. Sleeps.
    pub(crate) fn enter(&self, event: Event) {
        let rule = match event.outcome {
            Ok(()) => None,
            Err(EPERM) => Some(refusal::PRIVILEGE),
            Err(error) => REFUSALS.iter().position(|&(failure, _)| errno(failure) == error),
        };
        if let Some(count) = rule.and_then(|rule| self.counts.refusals.get(rule)) {
            count.fetch_add(1, Relaxed);
        }
        let ration = shims::tinkey_caller_account() as usize % RATIONS;
        let verdict = self.rations.lock()[ration]
            .judge(event.outcome.is_err(), shims::tinkey_uptime_seconds());
        event.record(verdict);
    }

    /// All of the counters but the number of revoked keys.
    pub(crate) fn counters(&self) -> Counters {
        let Counts { requests, errors, refusals } = &self.counts;
        Counters {
            version: tinkey_abi::VERSION,
            auditing: shims::tinkey_audit_enabled().into(),
            revoked_keys: 0,
            requests: requests.load(Relaxed),
            errors: errors.load(Relaxed),
            refusals: core::array::from_fn(|rule| {
                refusals.get(rule).map_or(0, |count| count.load(Relaxed))
            }),
        }
    }
}

const _: () = assert!(REFUSALS.len() == refusal::PRIVILEGE, "`EPERM` is counted after the others");

#[kunit_tests(tinkey_ledger)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_gets_a_burst_of_records_and_then_one_in_each_period() {
        let mut ration = Ration::default();
        let mut records =
            |now| (0..1000).filter(|_| ration.judge(true, now) != Verdict::Suppress).count() as u64;
        assert_eq!([5, 4 + PERIOD, 5 + PERIOD, 1 << 20].map(&mut records), [BURST, 0, 1, BURST]);
        assert_eq!(
            ration.judge(false, 1 << 20),
            Verdict::Record { suppressed: 1000 - BURST as u32 }
        );
    }
}
