// SPDX-License-Identifier: MIT OR GPL-2.0

//! Known-answer tests at load, under a master key that is public.
//!
//! The files in `vector/` come from OpenSSL and the `aes-gcm-siv` crate: see `tests/module`.

use crate::backends::Choice;
use crate::custody::{self, Keeper, Tenure};
use crate::scratch::{Lease, Scratch};
use crate::session::{Session, USE_VAES};
use crate::{errno, shims};
use core::sync::atomic::Ordering::Relaxed;
use kernel::prelude::*;
use tinkey_abi::operation;
use tinkey_core::{Error as Failure, Request, VaultId};

const MASTER_KEY: &[u8; 32] = include_bytes!("vector/master-key.bin");
const VAULT: VaultId = *include_bytes!("vector/vault.bin");
const WRAPPED_KEY: &[u8] = include_bytes!("vector/wrapped-key.bin");
const INPUT: &[u8] = include_bytes!("vector/input.bin");
const OUTPUT: &[u8] = include_bytes!("vector/output.bin");
/// Requests on the curves: an operation byte, then key, input and answer, each after a length byte.
const CURVES: &[u8] = include_bytes!("vector/curves.bin");

/// Tests `backend`, and leaves the device locked.
pub(crate) fn run_on(backend: Choice<'_>) -> Result {
    known_answers(&mut custody::keeper(), backend).inspect_err(|&error| {
        if error == EBUSY {
            pr_err!("cannot run the self-test: a debugger holds a hardware breakpoint\n");
        } else {
            pr_err!("the self-test failed: {:?}\n", error);
        }
    })
}

fn known_answers(keeper: &mut Keeper, backend: Choice<'_>) -> Result {
    keeper.with_test_key(MASTER_KEY, VAULT, |tenure| {
        sign(tenure, backend, 0)?;
        curves(tenure, backend)?;
        if matches!(backend, Choice::Register) {
            try_vaes(tenure);
        }
        match sign(tenure, backend, 1) {
            Err(error) if error == errno(Failure::DamagedKey) => Ok(()),
            Err(error) if error == errno(Failure::Aborted) => Err(error),
            _ => Err(EIO),
        }
    })?
}

/// Switches to the routines with VAES, if the CPU has it and they give the known answer too.
///
/// A VAES that mixed up its lanes, as QEMU 7.2's does, would use keystream twice. It cannot pass,
/// since those routines read tiles that were sealed one block at a time.
fn try_vaes(tenure: Tenure) {
    if shims::tinkey_cpu_has_vaes() {
        USE_VAES.store(true, Relaxed);
        let works = sign(tenure, Choice::Register, 0).is_ok();
        USE_VAES.store(works, Relaxed);
        pr_info!("VAES {}\n", if works { "is in use" } else { "gave a wrong answer and is off" });
    }
}

/// Checks the known answer, with `damage` XORed into the key's tag.
fn sign(tenure: Tenure, backend: Choice<'_>, damage: u8) -> Result {
    let mut scratch = Lease::new()?;
    let Scratch { workspace, key, output, .. } = &mut *scratch;
    let key = &mut key[..WRAPPED_KEY.len()];
    key.copy_from_slice(WRAPPED_KEY);
    key[WRAPPED_KEY.len() - 1] ^= damage;
    let length = Request::parse(operation::RSA_PRIVATE, key, INPUT)
        .and_then(|request| {
            Session::for_keeper(tenure).perform(backend, &request, workspace, output)
        })
        .map_err(errno)?;
    (output.get(..length) == Some(OUTPUT)).then_some(()).ok_or(EIO)
}

/// An import has no fixed answer. It succeeds only if it arrives at the public key that it is given.
fn curves(tenure: Tenure, backend: Choice<'_>) -> Result {
    let mut scratch = Lease::new()?;
    let Scratch { workspace, output, .. } = &mut *scratch;
    let mut rest = CURVES;
    while let Some((&operation, fields)) = rest.split_first() {
        rest = fields;
        let (key, input, answer) = (field(&mut rest)?, field(&mut rest)?, field(&mut rest)?);
        let result = Request::parse(operation.into(), key, input).and_then(|request| {
            Session::for_keeper(tenure).perform(backend, &request, workspace, output)
        });
        if matches!(result, Err(Failure::ArenaNewKey | Failure::ArenaCurve)) {
            continue;
        }
        let length = result.map_err(errno)?;
        if u32::from(operation) != operation::IMPORT && output.get(..length) != Some(answer) {
            return Err(EIO);
        }
    }
    Ok(())
}

fn field<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8]> {
    let (&length, rest) = bytes.split_first().ok_or(EIO)?;
    let (field, rest) = rest.split_at_checked(length.into()).ok_or(EIO)?;
    *bytes = rest;
    Ok(field)
}

#[kunit_tests(tinkey_custody)]
mod tests {
    use super::*;
    use crate::holder;
    use tinkey_abi::protection::BREAKPOINT_SLOTS;

    fn is_locked(keeper: &Keeper) -> bool {
        let status = keeper.status();
        status.unlocked == 0 && status.protections & BREAKPOINT_SLOTS == 0
    }

    #[test]
    fn a_test_key_reaches_every_cpu_and_no_request() -> Result {
        let mut keeper = custody::keeper();
        let holders = |tenure: Tenure| holder::all(tenure.generation).count() as u32;
        let (tenure, held, open) =
            keeper.with_test_key(MASTER_KEY, VAULT, |t| (t, holders(t), Tenure::current()))?;
        let (online, locked) = (keeper.status().cpus_online, is_locked(&keeper));
        drop(keeper);
        assert_eq!((held, holders(tenure)), (online, 0));
        assert!(open.is_none() && locked);
        Ok(())
    }

    #[test]
    fn a_wrong_master_key_leaves_the_device_locked() {
        let mut keeper = custody::keeper();
        let result = keeper.with_test_key(&[0; 32], VAULT, |_| ());
        let locked = is_locked(&keeper);
        drop(keeper);
        assert_eq!(result, Err(errno(Failure::MasterKeyLost)));
        assert!(locked);
    }

    #[test]
    fn a_request_of_an_earlier_generation_is_refused() -> Result {
        let mut keeper = custody::keeper();
        let earlier = keeper.with_test_key(MASTER_KEY, VAULT, |tenure| tenure)?;
        let result =
            keeper.with_test_key(MASTER_KEY, VAULT, |_| sign(earlier, Choice::Register, 0))?;
        drop(keeper);
        assert_eq!(result, Err(errno(Failure::Locked)));
        Ok(())
    }

    #[test]
    fn nothing_unlocks_between_power_down_and_resume() {
        let mut keeper = custody::keeper();
        keeper.power_down();
        let result = keeper.unlock(MASTER_KEY, VAULT);
        keeper.resume();
        drop(keeper);
        assert_eq!(result, Err(ENOLINK));
    }
}
