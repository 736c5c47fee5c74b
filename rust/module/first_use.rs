// SPDX-License-Identifier: MIT OR GPL-2.0

//! Tries a backend out when it is first asked for, so that a machine which never asks never runs it.
//!
//! The self-test needs the debug registers, which by then hold a vault's master key. So this test
//! imports the self-test's keys on the curves into that vault, and expects their known answers.

use crate::backends::Choice;
use crate::custody::Custodian;
use crate::error::errno;
use crate::scratch::{Lease, Scratch};
use crate::session::Session;
use crate::vector::{self, Case};
use core::sync::atomic::Ordering::Relaxed;
use kernel::prelude::*;
use tinkey_abi::operation;
use tinkey_core::key::WrappedKey;
use tinkey_core::Request;

/// Succeeds if `backend` has passed a test, now or before. Sleeps.
pub(crate) fn require_tested(
    backend: Choice<'_>,
    custodian: Custodian,
    scratch: &mut Lease<'_>,
) -> Result {
    if let Some(has_passed) = backend.awaits_a_test() {
        let session = &mut Session::join(custodian, None).map_err(errno)?;
        test(backend, session, scratch, vector::cases_on_curves())?;
        has_passed.store(true, Relaxed);
    }
    Ok(())
}

/// A wrong answer is `EIO`. RSA is left out because it checks every result, and ECDSA because its
/// signatures are random.
fn test<'a>(
    backend: Choice<'_>,
    session: &mut Session<'_>,
    Scratch { workspace, key, output, .. }: &mut Scratch,
    cases: impl Iterator<Item = Result<Case<'a>>>,
) -> Result {
    let (mut imported, mut answers) = (0, 0);
    for case in cases {
        let case = case?;
        if case.operation == operation::IMPORT {
            let import = Request::parse(case.operation, case.key, case.input).map_err(errno)?;
            imported = Choice::Register.perform(session, &import, workspace, key).map_err(errno)?;
        } else if [operation::DERIVE, operation::EDDSA_SIGN].contains(&case.operation) {
            let key = key.get(..imported).ok_or(EIO)?;
            let (algorithm, _) = WrappedKey::parse(key).map_err(errno)?.public.encoding();
            if !algorithm.descriptor().in_arena {
                continue;
            }
            let request = Request::parse(case.operation, key, case.input).map_err(errno)?;
            let length = backend.perform(session, &request, workspace, output).map_err(errno)?;
            (output.get(..length) == Some(case.answer)).then_some(()).ok_or(EIO)?;
            answers += 1;
        }
    }
    (answers > 0).then_some(()).ok_or(EIO)
}

#[kunit_tests(tinkey_first_use)]
mod tests {
    use super::*;

    #[test]
    fn right_answers_pass_and_a_wrong_one_fails() -> Result {
        pr_info!("skipped the first use of tsx: the register backend stands in for it\n");
        let mut scratch = Lease::new()?;
        let mut keeper = Custodian::get().ok_or(ENODEV)?.keeper();
        let verdicts = keeper.with_test_key(|key| {
            let session = &mut Session::for_self_test(key);
            let wrong =
                vector::cases_on_curves().map(|case| Ok(Case { answer: &[0; 32], ..case? }));
            [
                test(Choice::Register, session, &mut scratch, vector::cases_on_curves()),
                test(Choice::Register, session, &mut scratch, wrong),
            ]
        })?;
        drop(keeper);
        assert_eq!(verdicts, [Ok(()), Err(EIO)]);
        Ok(())
    }
}
