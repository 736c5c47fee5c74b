// SPDX-License-Identifier: MIT OR GPL-2.0

//! Holds the self-test's *vector*: a master key that is public, and requests under it whose answers
//! are known.
//!
//! `tests/module` derives the files in `vector/` with OpenSSL and the `aes-gcm-siv` crate. It
//! writes cases for every curve in the table of algorithms, so nothing here names a curve.

use kernel::error::{code::EIO, Result};
use tinkey_abi::operation;
use tinkey_core::VaultId;

/// The public test key.
pub(crate) const MASTER_KEY: &[u8; 32] = include_bytes!("vector/master-key.bin");
pub(crate) const VAULT: VaultId = *include_bytes!("vector/vault.bin");

/// An ECDSA nonce depends on a request's fresh bytes and its count, and ML-DSA's masks on the former.
/// The known answers are for this value of every fresh byte, and for [`COUNT`].
pub(crate) const FRESH_BYTE: u8 = u8::from_le_bytes(*include_bytes!("vector/fresh-byte.bin"));
pub(crate) const COUNT: u64 = u64::from_le_bytes(*include_bytes!("vector/count.bin"));

/// The fields of a request, and the output that it must give.
#[derive(Clone, Copy)]
pub(crate) struct Case<'a> {
    pub(crate) operation: u32,
    pub(crate) key: &'a [u8],
    pub(crate) input: &'a [u8],
    /// An import has no answer here. It succeeds only if it arrives at the public part in `key`.
    pub(crate) answer: &'a [u8],
}

/// RSA-2048's private operation.
pub(crate) const RSA: Case<'static> = Case {
    operation: operation::RSA_PRIVATE,
    key: include_bytes!("vector/wrapped-key.bin"),
    input: include_bytes!("vector/input.bin"),
    answer: include_bytes!("vector/output.bin"),
};

/// The cases on the curves. Each is a byte for the operation, and then the key, the input and the
/// answer. Each of those three follows its length, which is two bytes in little-endian.
const CURVES: &[u8] = include_bytes!("vector/curves.bin");
/// The cases for secret keys, in the same form.
const SECRETS: &[u8] = include_bytes!("vector/secrets.bin");
/// The cases for ML-DSA and ML-KEM, likewise.
const LATTICES: &[u8] = include_bytes!("vector/lattices.bin");

/// Every case. One that is cut short is `EIO`.
pub(crate) fn cases() -> impl Iterator<Item = Result<Case<'static>>> {
    core::iter::once(Ok(RSA)).chain([CURVES, SECRETS, LATTICES].into_iter().flat_map(cases_in))
}

/// Those of the [`cases`] that are on the curves.
pub(crate) fn cases_on_curves() -> impl Iterator<Item = Result<Case<'static>>> {
    cases_in(CURVES)
}

fn cases_in(mut rest: &[u8]) -> impl Iterator<Item = Result<Case<'_>>> {
    core::iter::from_fn(move || {
        let (&operation, fields) = rest.split_first()?;
        rest = fields;
        Some(take_case(operation.into(), &mut rest))
    })
}

fn take_case<'a>(operation: u32, bytes: &mut &'a [u8]) -> Result<Case<'a>> {
    let (key, input, answer) = (take_field(bytes)?, take_field(bytes)?, take_field(bytes)?);
    Ok(Case { operation, key, input, answer })
}

fn take_field<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8]> {
    let (&length, rest) = bytes.split_first_chunk().ok_or(EIO)?;
    let (field, rest) = rest.split_at_checked(u16::from_le_bytes(length).into()).ok_or(EIO)?;
    *bytes = rest;
    Ok(field)
}
