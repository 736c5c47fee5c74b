// SPDX-License-Identifier: MIT OR GPL-2.0

//! Unlocks the device from a slot, by a challenge to the owner of the slot's key and its answer.
//!
//! A locked device keeps the challenge's scalar under a temporary master key. An unlocked one has no
//! room for a second key, and keeps it under the one that it has. That would let whoever knows one
//! vault's master key learn another's, so an unlocked device takes a challenge only for its own vault.

use crate::census;
use crate::cpu::Cpu;
use crate::custody::{Challenge, Custodian, Keeper, Tenure, Waiting};
use crate::error::errno;
use crate::scratch::Lease;
use crate::shims;
use crate::transfer::{self, Opened};
use crate::visit::Visit;
use kernel::prelude::*;
use tinkey_core::slot::{Point, Slot};
use tinkey_core::Error as Failure;
use tinkey_registers::Registers;

/// Ends any earlier challenge, and gives the x of a new one. Sleeps.
pub(crate) fn challenge(custodian: Custodian, slot: &Slot, seconds: u32) -> Result<[u8; 32]> {
    let keeper = &mut *custodian.keeper();
    if let Some(bearer) = custodian.tenure().and_then(checked_bearer) {
        if bearer.tenure.vault() != slot.vault {
            return Err(errno(Failure::OtherVault));
        }
        return blind(keeper, bearer, slot, seconds);
    }
    // The device is locked, or every CPU has lost its key. The breakpoints stay reserved if they are.
    keeper.forget();
    let prepared = keeper.defended_bearers().and_then(|bearers| bearers.prepare());
    prepared
        .and_then(|()| transfer::seed(keeper, Cpu::current()))
        .and_then(|bearer| blind(keeper, bearer, slot, seconds))
        .inspect_err(|_| keeper.lock())
}

fn checked_bearer(tenure: Tenure) -> Option<Visit> {
    census::check_each(tenure);
    transfer::any_bearer(tenure)
}

fn blind(keeper: &mut Keeper, mut bearer: Visit, slot: &Slot, seconds: u32) -> Result<[u8; 32]> {
    let mut scratch = Lease::new()?;
    let (scalar, x) =
        Registers::new(&mut bearer, &mut scratch.workspace).challenge(slot).map_err(errno)?;
    let deadline = shims::tinkey_uptime_seconds() + u64::from(seconds);
    let waiting = Waiting { tenure: bearer.tenure, scalar, slot: *slot, deadline };
    keeper.challenge = Challenge::Waiting(KBox::new(waiting, GFP_KERNEL)?);
    Ok(x)
}

/// Ends the challenge for `slot`. If the answer is right, calls `revoke` and then unlocks. After a
/// failure, the device is as it was before the challenge. Sleeps.
pub(crate) fn answer(
    custodian: Custodian,
    slot: &Slot,
    point: &Point,
    revoke: impl FnOnce() -> Result,
) -> Result {
    let keeper = &mut *custodian.keeper();
    expire(keeper, custodian);
    let waiting = match core::mem::replace(&mut keeper.challenge, Challenge::None) {
        Challenge::Waiting(waiting) if waiting.slot == *slot => waiting,
        Challenge::Expired => return Err(errno(Failure::LateAnswer)),
        other => {
            keeper.challenge = other;
            return Err(errno(Failure::NoChallenge));
        }
    };
    let opened = checked_bearer(waiting.tenure)
        .ok_or(errno(Failure::NoChallenge))
        .and_then(|bearer| Opened::new(bearer, &waiting.scalar, point, slot))
        .and_then(|opened| revoke().map(|()| opened));
    if custodian.tenure().is_some() {
        return opened.map(|_| transfer::spread(keeper, waiting.tenure));
    }
    let unlocked = opened.and_then(|opened| {
        keeper.defended_bearers()?;
        let tenure = keeper.begin(slot.vault)?;
        opened.join(keeper, tenure)?;
        keeper.bearers()?.dismiss(waiting.tenure.generation());
        transfer::spread(keeper, tenure);
        keeper.publish(tenure);
        Ok(())
    });
    unlocked.inspect_err(|_| keeper.lock())
}

/// Ends a challenge whose time is up, and with it any temporary master key. Sleeps.
pub(crate) fn expire(keeper: &mut Keeper, custodian: Custodian) {
    let now = shims::tinkey_uptime_seconds();
    if matches!(&keeper.challenge, Challenge::Waiting(waiting) if now > waiting.deadline) {
        if custodian.tenure().is_none() {
            keeper.lock();
        }
        keeper.challenge = Challenge::Expired;
    }
}
