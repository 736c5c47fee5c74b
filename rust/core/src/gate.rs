//! Holds each request to its key's policy, and to the list of revoked keys.
//!
//! The module and the unprotected engine both pass every request through a [`Gate`], whichever
//! backend performs it. The gate reads the policy before anything has shown it to be authentic. That
//! is safe, because a backend computes nothing with a key whose header has been changed.

use crate::key::{Public, WrappedKey};
use crate::padding::{self, Claim, Digest, Scheme};
use crate::policy::{Origin, Policy};
use crate::{Error, Request};
use tinkey_abi::uses;

/// What a gate needs to know of its surroundings, and of the caller.
pub trait Gate {
    /// The origin of the keys that are generated here.
    const GENERATED: Origin;
    /// The hash functions.
    const DIGEST: Digest;

    /// The seconds since 1970.
    fn now(&self) -> u64;
    /// Whether the caller may unlock the device.
    fn is_administrator(&self) -> bool;
    /// Whether the caller acts as this user.
    fn is_user(&self, id: u32) -> bool;
    /// Whether the caller belongs to this group.
    fn is_in_group(&self, id: u32) -> bool;
    /// Whether the key is on the list of revoked keys.
    fn is_revoked(&self, key: &Public<'_>) -> bool;
}

/// Has `backend` perform `request` if the rules allow that, and returns the length of the output.
pub fn pass<G: Gate>(
    gate: &G,
    request: &Request<'_>,
    output: &mut [u8],
    backend: impl FnOnce(&Request<'_>, &mut [u8]) -> Result<usize, Error>,
) -> Result<usize, Error> {
    admit(gate, request)?;
    let mut request = *request;
    stamp(gate, &mut request);
    let len = backend(&request, output)?;
    let result = output.get_mut(..len).ok_or(Error::Fault)?;
    release(gate, &request, result).map(|()| len).inspect_err(|_| result.fill(0))
}

/// Applies the rules that need no result.
pub fn admit<G: Gate>(gate: &G, request: &Request<'_>) -> Result<(), Error> {
    match *request {
        Request::RsaPrivate { ref key, input, claim } => {
            check_standing(gate, key, false)?;
            match purpose(key, claim) {
                Claim::Raw => Ok(()),
                Claim::Message(_) => check_use(key, uses::DECRYPT),
                Claim::Signature { digest } => {
                    check_use(key, uses::SIGN)?;
                    let is_encoded =
                        padding::is_signature(G::DIGEST, &key.public.rsa()?, input, digest);
                    is_encoded.then_some(()).ok_or(Error::NoSignature)
                }
            }
        }
        Request::Ecdsa { ref key, .. }
        | Request::Eddsa { ref key, .. }
        | Request::MlDsa { ref key, .. } => {
            check_standing(gate, key, false).and(check_use(key, uses::SIGN))
        }
        Request::Derive { ref key, .. } | Request::Decapsulate { ref key, .. } => {
            check_standing(gate, key, false).and(check_use(key, uses::DERIVE))
        }
        Request::Symmetric { ref key, task } => {
            check_standing(gate, key, false).and(check_use(key, task.needed_use().0))
        }
        // The key files are root's, so root has to be able to narrow a key that is for others.
        Request::Restrict { ref key, terms } => {
            check_standing(gate, key, gate.is_administrator())?;
            let narrows = key.policy().is_none_or(|old| terms.policy.check_within(&old).is_ok());
            narrows.then_some(()).ok_or(Error::Wider)
        }
        // A rewrap brings the master key, which is above every policy. So keys that can no longer be
        // used do not hold up a rekey.
        Request::Rewrap { .. }
        | Request::Check { .. }
        | Request::Import { .. }
        | Request::ImportOnCurve { .. }
        | Request::GenerateRsa { .. }
        | Request::GenerateOnCurve { .. }
        | Request::ImportSecret { .. }
        | Request::GenerateSecret { .. }
        | Request::ImportLattice { .. }
        | Request::GenerateLattice { .. } => Ok(()),
    }
}

/// Records where a new key comes from. No field of a request has a say in that.
fn stamp<G: Gate>(gate: &G, request: &mut Request<'_>) {
    let (terms, origin) = match request {
        Request::Import { terms, .. }
        | Request::ImportOnCurve { terms, .. }
        | Request::ImportSecret { terms, .. }
        | Request::ImportLattice { terms, .. } => (terms, Origin::Imported),
        Request::GenerateRsa { terms, .. }
        | Request::GenerateOnCurve { terms, .. }
        | Request::GenerateSecret { terms, .. }
        | Request::GenerateLattice { terms, .. } => (terms, G::GENERATED),
        Request::RsaPrivate { .. }
        | Request::Ecdsa { .. }
        | Request::Eddsa { .. }
        | Request::Derive { .. }
        | Request::Symmetric { .. }
        | Request::MlDsa { .. }
        | Request::Decapsulate { .. }
        | Request::Restrict { .. }
        | Request::Check { .. }
        | Request::Rewrap { .. } => return,
    };
    if let Some(terms) = terms {
        (terms.origin, terms.created) = (origin, gate.now());
    }
}

/// Applies the rules that need the result.
fn release<G: Gate>(gate: &G, request: &Request<'_>, result: &[u8]) -> Result<(), Error> {
    match *request {
        Request::RsaPrivate { ref key, claim, .. } => {
            let Claim::Message(scheme) = purpose(key, claim) else { return Ok(()) };
            // declassify: whether the padding is valid.
            padding::is_message(G::DIGEST, result, scheme).then_some(()).ok_or(Error::NoMessage)
        }
        // This comes after the backend, so that the answer is about an authentic header.
        Request::Check { ref key } => check_standing(gate, key, false),
        Request::Import { .. }
        | Request::ImportOnCurve { .. }
        | Request::ImportSecret { .. }
        | Request::ImportLattice { .. } => (!gate.is_revoked(&WrappedKey::parse(result)?.public))
            .then_some(())
            .ok_or(Error::Revoked),
        Request::GenerateRsa { .. }
        | Request::GenerateOnCurve { .. }
        | Request::Ecdsa { .. }
        | Request::Eddsa { .. }
        | Request::Derive { .. }
        | Request::GenerateSecret { .. }
        | Request::Symmetric { .. }
        | Request::GenerateLattice { .. }
        | Request::MlDsa { .. }
        | Request::Decapsulate { .. }
        | Request::Restrict { .. }
        | Request::Rewrap { .. } => Ok(()),
    }
}

/// What a private operation is held to. The raw one is open only to a key with both of RSA's uses.
fn purpose<'a>(key: &WrappedKey<'_>, claim: Claim<'a>) -> Claim<'a> {
    match (claim, check_use(key, uses::SIGN).is_ok(), check_use(key, uses::DECRYPT).is_ok()) {
        (Claim::Raw, true, false) => Claim::Signature { digest: &[] },
        (Claim::Raw, false, _) => Claim::Message(Scheme::Unnamed),
        _ => claim,
    }
}

/// Whether the caller may do anything at all with the key.
fn check_standing(
    gate: &impl Gate,
    key: &WrappedKey<'_>,
    may_be_anyone: bool,
) -> Result<(), Error> {
    if gate.is_revoked(&key.public) {
        return Err(Error::Revoked);
    }
    let Some(policy) = key.policy() else { return Ok(()) };
    if policy.not_after().is_some_and(|end| gate.now() > end) {
        return Err(Error::Expired);
    }
    (may_be_anyone || names_the_caller(gate, &policy)).then_some(()).ok_or(Error::UserDenied)
}

fn names_the_caller(gate: &impl Gate, policy: &Policy<'_>) -> bool {
    policy.is_for_anyone()
        || policy.users().any(|id| gate.is_user(id))
        || policy.groups().any(|id| gate.is_in_group(id))
}

fn check_use(key: &WrappedKey<'_>, wanted: u8) -> Result<(), Error> {
    key.policy()
        .is_none_or(|policy| policy.uses() & wanted != 0)
        .then_some(())
        .ok_or(Error::UseDenied)
}
