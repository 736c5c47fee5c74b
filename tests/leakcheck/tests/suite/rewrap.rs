//! Moves keys to another master key, and gives them a policy. RustCrypto opens each result.

use crate::curves::{assert_declassified, verdict};
use crate::keys::{open, perform, Answer};
use tinkey_abi::operation::{CHECK, RESTRICT};
use tinkey_core::key::WrappedKey;
use tinkey_core::policy::{Policy, MAX_POLICY_LEN};
use tinkey_core::{Error, MasterKey, Request};
use tinkey_leakcheck::{Finding, Tracer, MASTER_KEY};
use tinkey_oracle::master::{self, vault_of};
use tinkey_registers::step::Routine::{Identify, Unwrap, Wrap};

pub const NEW: MasterKey = *b"another key, and just as public!";

/// The request names the vault of `named` as that of `new`.
pub fn trace(
    tracer: &mut Tracer<'_>,
    key: &[u8],
    current: &MasterKey,
    new: &MasterKey,
    named: &MasterKey,
) -> Result<Answer, Finding> {
    tracer.perform(&Request::rewrap(key, current, new, &vault_of(named)).unwrap())
}

pub fn moves(tracer: &mut Tracer<'_>, key: &[u8]) {
    let moved = trace(tracer, key, &MASTER_KEY, &NEW, &NEW).unwrap().unwrap();
    assert_eq!(master::open(&NEW, &moved), open(key));
    let [old, new] = [key, &moved].map(|bytes| WrappedKey::parse(bytes).unwrap());
    assert_eq!((new.vault, new.public.encoding()), (&vault_of(&NEW), old.public.encoding()));
    assert_ne!(new.nonce, old.nonce);
    let tag = |key: WrappedKey<'_>| vec![(Wrap, key.tag.to_vec())];
    let [known, authentic] = [Identify, Unwrap].map(|routine| move || verdict(routine, true));
    assert_declassified(tracer, &[known(), authentic(), tag(new), authentic(), tag(old), known()]);
}

/// The policy is the longest that there is, and so is the associated data for a key of its size.
pub fn restricts(tracer: &mut Tracer<'_>, key: &[u8]) {
    let uses = WrappedKey::parse(key).unwrap().public.encoding().0.descriptor().uses();
    let room = &mut [0; MAX_POLICY_LEN];
    let policy = Policy::encode(room, uses, true, Some(1 << 40), [&[7; 8], &[9; 8]]).unwrap();
    let narrow = perform(tracer, RESTRICT, key, policy).unwrap();
    assert_eq!(open(&narrow), open(key));
    let tag = |key| vec![(Wrap, WrappedKey::parse(key).unwrap().tag.to_vec())];
    let authentic = || verdict(Unwrap, true);
    assert_declassified(tracer, &[authentic(), tag(&narrow), authentic(), tag(key)]);

    assert_eq!(perform(tracer, CHECK, &narrow, &[]), Ok(Vec::new()));
    assert_declassified(tracer, &[authentic()]);
}

/// Without the proof nothing is opened, and without the tag nothing is wrapped.
pub fn refusals(tracer: &mut Tracer<'_>, key: &[u8]) {
    let mut nearly = MASTER_KEY;
    nearly[31] ^= 0x80;
    assert_eq!(trace(tracer, key, &nearly, &NEW, &NEW).unwrap(), Err(Error::WrongMasterKey));
    assert_declassified(tracer, &[verdict(Identify, false)]);

    let mut damaged = key.to_vec();
    damaged[key.len() - 17] ^= 1;
    assert_eq!(trace(tracer, &damaged, &MASTER_KEY, &NEW, &NEW).unwrap(), Err(Error::DamagedKey));
    assert_declassified(tracer, &[verdict(Identify, true), verdict(Unwrap, false)]);

    assert_eq!(trace(tracer, key, &MASTER_KEY, &NEW, &nearly).unwrap(), Err(Error::Malformed));
}
