// SPDX-License-Identifier: MIT OR GPL-2.0

//! Tests a backend against known answers, as the module loads.
//!
//! The test runs under a master key that is public, so it needs no vault and gives nothing away.

use crate::annex::Annex;
use crate::backends::Choice;
use crate::budget::Budget;
use crate::custody::{Custodian, TestKey};
use crate::error::errno;
use crate::scratch::{Lease, Scratch};
use crate::session::Session;
use crate::vector::{self, Case};
use crate::{breakpoints, features};
use kernel::prelude::*;
use tinkey_abi::{max_output, operation};
use tinkey_core::key::WrappedKey;
use tinkey_core::{Error as Failure, Request};
use tinkey_registers::{Registers, Workspace};

/// Tests `backend`, logs any failure, and leaves the device locked.
pub(crate) fn run_on(custodian: Custodian, backend: Choice<'_>) -> Result {
    let result = custodian.keeper().with_test_key(|key| {
        check_answers(key, backend, vector::cases())?;
        check_refusal(key, backend)
    });
    result.and_then(|verdict| verdict).inspect_err(|&error| {
        match (error == EBUSY).then(|| breakpoints::next_user(1)) {
            Some(Some(thread)) => {
                pr_err!("no self-test: thread {} has a hardware breakpoint\n", thread)
            }
            Some(None) => pr_err!("no self-test: a debugger has a hardware breakpoint\n"),
            None => pr_err!("the self-test failed: {:?}\n", error),
        }
    })
}

/// Lets the register backend use those optional features of the CPU that give all known answers.
/// Leaves the device locked.
pub(crate) fn try_cpu_features(custodian: Custodian) -> Result {
    let mut scratch = Lease::new()?;
    custodian.keeper().with_test_key(|key| {
        features::choose_fastest(|| {
            let mut session = Session::for_self_test(key);
            Registers::new(&mut session, &mut scratch.workspace).check_features().map_err(errno)?;
            check_answers(key, Choice::Register, vector::cases())
        })
    })?
}

/// Checks each of `cases` that `backend` offers. A wrong answer is `EIO`.
fn check_answers<'a>(
    key: TestKey<'_>,
    backend: Choice<'_>,
    mut cases: impl Iterator<Item = Result<Case<'a>>>,
) -> Result {
    cases.try_for_each(|case| {
        let case = case?;
        if offers(backend, &case)? {
            check(key, backend, &case)?;
        }
        Ok(())
    })
}

/// An arena imports no key, and computes only with the algorithms whose descriptor says so.
fn offers(backend: Choice<'_>, case: &Case<'_>) -> Result<bool> {
    if !backend.uses_an_arena() {
        return Ok(true);
    }
    if case.operation == operation::IMPORT {
        return Ok(false);
    }
    let (algorithm, _) = WrappedKey::parse(case.key).map_err(errno)?.public.encoding();
    Ok(algorithm.descriptor().in_arena)
}

fn check(key: TestKey<'_>, backend: Choice<'_>, case: &Case<'_>) -> Result {
    let mut scratch = Lease::new()?;
    let Scratch { workspace, output, .. } = &mut *scratch;
    let request = Request::parse(case.operation, case.key, case.input).map_err(errno)?;
    let (budget, room) = (Budget::new()?, max_output(case.operation, case.input.len()));
    let mut annex =
        Annex::is_needed(&request).then(|| Annex::new(&budget, &request, room)).transpose()?;
    let (workspace, output): (&mut Workspace<[u8]>, &mut [u8]) = match &mut annex {
        Some(annex) => annex.parts(),
        None => (workspace, output),
    };
    let mut session = Session::for_self_test(key);
    let length = backend.perform(&mut session, &request, workspace, output).map_err(errno)?;
    let is_right = case.operation == operation::IMPORT || output.get(..length) == Some(case.answer);
    is_right.then_some(()).ok_or(EIO)
}

/// Checks that a key is refused if one bit of its tag is wrong.
fn check_refusal(key: TestKey<'_>, backend: Choice<'_>) -> Result {
    let damaged = with_last_bit_flipped(vector::RSA.key)?;
    match check(key, backend, &Case { key: &damaged, ..vector::RSA }) {
        Err(error) if error == errno(Failure::DamagedKey) => Ok(()),
        // No transaction committed, which says nothing about the backend's answers.
        Err(error) if error == errno(Failure::Aborted) => Err(error),
        Ok(()) | Err(_) => Err(EIO),
    }
}

fn with_last_bit_flipped(bytes: &[u8]) -> Result<KVec<u8>> {
    let mut copy = KVec::new();
    copy.extend_from_slice(bytes, GFP_KERNEL)?;
    *copy.last_mut().ok_or(EINVAL)? ^= 1;
    Ok(copy)
}

#[kunit_tests(tinkey_selftest)]
mod tests {
    use super::*;
    use crate::backends::Backends;
    use tinkey_abi::backend;
    use tinkey_core::curve::Curve;
    use tinkey_core::descriptor::Signing;
    use tinkey_registers::Features;

    /// Says that a test passes over `what`. The test on the host shows every line of this form.
    fn skip(what: &str, why: &str) {
        pr_info!("skipped {}: {}\n", what, why);
    }

    /// What the self-test makes of `case` on `backend`, if `answer` is said to be the right one.
    fn verdict(backend: Choice<'_>, case: Case<'_>, answer: &[u8]) -> Result {
        let cases = core::iter::once(Ok(Case { answer, ..case }));
        let mut keeper = Custodian::get().ok_or(ENODEV)?.keeper();
        keeper.with_test_key(|key| check_answers(key, backend, cases))?
    }

    #[test]
    fn a_wrong_answer_fails_the_self_test() -> Result {
        let backends = Backends::start(false, |_| Ok(()))?;
        skip("wrong answers on copker", "it stalls every CPU, so KUnit does not enable it");
        let tsx = backends.choose(backend::TSX).ok();
        if tsx.is_none() {
            skip("wrong answers on tsx", "the CPU lacks RTM, or is open to TAA");
        }
        if features::in_use() < Features::Sha {
            skip("wrong answers with SHA-NI", "the CPU has no SHA extensions that work");
        }
        if features::in_use() < Features::Vaes {
            skip("wrong answers with VAES", "the CPU has no VAES that works");
        }
        if features::in_use() < Features::Avx512 {
            skip("wrong answers with AVX-512", "the CPU has no AVX-512 that works");
        }
        for backend in [Some(Choice::Register), tsx].into_iter().flatten() {
            for case in vector::cases() {
                let case = case?;
                if case.operation == operation::IMPORT || !offers(backend, &case)? {
                    continue;
                }
                let right = verdict(backend, case, case.answer);
                let wrong = verdict(backend, case, &with_last_bit_flipped(case.answer)?);
                if [right, wrong].contains(&Err(errno(Failure::Aborted))) {
                    skip("a wrong answer on tsx", "no transaction committed");
                    continue;
                }
                assert_eq!((right, wrong), (Ok(()), Err(EIO)));
            }
        }
        Ok(())
    }

    #[test]
    fn every_curve_that_signs_with_ecdsa_has_a_known_signature() {
        for curve in Curve::ALL {
            let is_its_signature = |case: &Case<'_>| {
                let request = Request::parse(case.operation, case.key, case.input);
                matches!(request, Ok(Request::Ecdsa { curve: signer, .. }) if signer == curve)
            };
            let signs = matches!(curve.descriptor().signing, Some(Signing::Ecdsa { .. }));
            assert_eq!(vector::cases().flatten().any(|case| is_its_signature(&case)), signs);
        }
    }
}
