//! Makes wrapped keys: new ones, narrower ones, and ones for another vault.

use super::{denied_rekey, Executor, Hsm};
use crate::{Error, Key, KeyType, MasterKey, Policy, PrivateKey, Refusal, Result, Use};
use std::sync::atomic::AtomicU32;
use tinkey_abi::{operation, MAX_KEY};
use tinkey_core::policy::{self as stored, Rule, MAX_POLICY_LEN};
use tinkey_core::{key::Algorithm, secret::Secret, KeyKind, Request};

/// The operations that generate a key, with a policy and without.
const GENERATE: [u32; 2] = [operation::GENERATE_WITH_POLICY, operation::GENERATE];

impl Hsm {
    /// Wraps a private or secret key under the master key, and tries it out.
    pub fn import(&self, key: &PrivateKey) -> Result<Key> {
        self.import_with_policy(key, &Policy::new())
    }

    /// As [`Hsm::import`], for a key with rules.
    pub fn import_with_policy(&self, key: &PrivateKey, policy: &Policy) -> Result<Key> {
        let policy = &key.policy(policy)?;
        let operations = [operation::IMPORT_WITH_POLICY, operation::IMPORT];
        crate::scrubbed(|| {
            self.new_key(operations, (policy, key.key_type), &key.public, &key.private, None)
        })
    }

    /// Makes a key inside the protection: of 2048, 3072 or 4096 bits for RSA. That takes up to
    /// seconds. A fatal signal ends it.
    pub fn generate(&self, key_type: KeyType) -> Result<Key> {
        self.generate_with_progress(key_type, &AtomicU32::new(0))
    }

    /// As [`Hsm::generate`]. Another thread can watch `progress` count the prime candidates tested.
    pub fn generate_with_progress(&self, key_type: KeyType, progress: &AtomicU32) -> Result<Key> {
        self.generate_with_policy(key_type, &Policy::new(), Some(progress))
    }

    /// As [`Hsm::generate_with_progress`], for a key with rules.
    pub fn generate_with_policy(
        &self,
        key_type: KeyType,
        policy: &Policy,
        progress: Option<&AtomicU32>,
    ) -> Result<Key> {
        if key_type.kind().curve().is_none() && !KeyType::GENERATED.contains(&key_type) {
            return Err(Error::Unsupported(format!("{key_type} keys cannot be generated")));
        }
        self.generate_any_size(key_type, policy, progress)
    }

    /// Makes an HMAC key of `len` bytes, from 1 to 1024. [`Hsm::generate`] makes one of 64. A key of
    /// fewer than 16 can be guessed.
    pub fn generate_hmac(&self, len: usize, policy: &Policy) -> Result<Key> {
        if !Secret::Hmac.lengths().contains(&len) {
            let rule = "it must have 1 to 1024";
            return Err(Error::LengthRule { what: "HMAC key", actual: len, rule });
        }
        let (key, bits) = ([Algorithm::Hmac as u8], (8 * len as u16).to_le_bytes());
        self.new_key(GENERATE, (policy, KeyType::Hmac), &key, &bits, None)
    }

    /// Also makes RSA keys of 1024 bits, which PKCS#11 allows for one session.
    #[doc(hidden)]
    pub fn generate_any_size(
        &self,
        key_type: KeyType,
        policy: &Policy,
        progress: Option<&AtomicU32>,
    ) -> Result<Key> {
        let (algorithm, size) = match key_type.kind() {
            KeyKind::Curve(curve) => (curve.into(), Vec::new()),
            KeyKind::Secret(secret) => (secret.into(), Vec::new()),
            KeyKind::Lattice(lattice) => (lattice.into(), Vec::new()),
            KeyKind::Rsa { bits } => {
                (Algorithm::RsaCrt, u16::try_from(bits).unwrap_or(0).to_le_bytes().into())
            }
        };
        self.new_key(GENERATE, (policy, key_type), &[algorithm as u8], &size, progress)
    }

    /// Gives a copy of `key` with the rules of `policy` in place of its own. Each must be as narrow
    /// as the one that it replaces. It takes a caller who may use the key, or root.
    ///
    /// **`key` itself stays as wide as it was.** Only a new master key or a revocation ends it.
    pub fn restrict(&self, key: &Key, policy: &Policy) -> Result<Key> {
        let policy = encode(&policy.or(key.policy()), key.public_key().key_type())?;
        let mut wrapped = vec![0; MAX_KEY];
        match self.use_key(operation::RESTRICT, key, &policy, &mut wrapped) {
            Err(Error::Refused { rule: rule @ Refusal::Wider, reason }) => {
                let detail = widening(key, &policy).map(|detail| format!("{reason}: {detail}"));
                Err(Error::Refused { rule, reason: detail.unwrap_or(reason) })
            }
            length => Key::from_bytes(&wrapped[..length?]),
        }
    }

    /// Wraps a key anew, under the master key `new`, and checks the result. The private key stays
    /// inside the protection. [`Store::rekey`](crate::Store::rekey) does this to a whole store.
    ///
    /// Whoever has `new` can read the key. So the device demands `CAP_SYS_ADMIN`, and that `current`
    /// is the master key that it holds.
    pub fn rewrap(&self, key: &Key, current: &MasterKey, new: &MasterKey) -> Result<Key> {
        let (key, mut output) = (key.as_bytes(), vec![0; MAX_KEY]);
        let length = match &*self.executor {
            Executor::Device(device) => {
                device.rewrap(self.backend, key, [current, new], &mut output).map_err(denied_rekey)
            }
            Executor::Unprotected { engine, .. } => crate::scrubbed(|| {
                Request::rewrap(key, current.expose(), new.expose(), &new.vault_id().0)
                    .and_then(|request| self.on_engine(engine, &request, &mut output, None))
                    .map_err(Error::from_backend)
            }),
        }?;
        Key::from_bytes(&output[..length])
    }

    fn new_key(
        &self,
        [with_policy, without]: [u32; 2],
        (policy, key_type): (&Policy, KeyType),
        key: &[u8],
        input: &[u8],
        progress: Option<&AtomicU32>,
    ) -> Result<Key> {
        let mut wrapped = vec![0; MAX_KEY];
        let field = [&encode(policy, key_type)?, key].concat();
        let length = match self.perform(with_policy, &field, input, &mut wrapped, progress) {
            // An upgrade leaves the old module loaded. A key with no rules loses only its history there.
            Err(Error::AbiVersion) if *policy == Policy::new() => {
                self.perform(without, key, input, &mut wrapped, progress)
            }
            length => length,
        }?;
        wrapped.truncate(length);
        Key::from_bytes(&wrapped)
    }
}

/// A policy as the device takes it, for a key of this type.
fn encode(policy: &Policy, key_type: KeyType) -> Result<Vec<u8>> {
    let all = key_type.descriptor().uses();
    let uses = policy.uses.unwrap_or(all);
    if let Some(lacking) = Use::in_bits(uses & !all).next() {
        return Err(key_type.cannot(lacking.bit_and_name().1));
    }
    if uses == 0 {
        return Err(Error::NoUse);
    }
    let (buffer, ids) = (&mut [0; MAX_POLICY_LEN], [policy.users(), policy.groups()]);
    let bytes = stored::Policy::encode(buffer, uses, policy.is_audited(), policy.not_after, ids);
    bytes.map(Vec::from).or(Err(Error::TooManyPrincipals))
}

/// Says what `new` allows that `key` does not.
fn widening(key: &Key, new: &[u8]) -> Option<&'static str> {
    let (new, _) = stored::Policy::split(new).ok()?;
    Some(match new.check_within(&key.parsed().policy()?).err()? {
        Rule::Uses => "this one adds a use",
        Rule::Users => "this one adds a user or a group",
        Rule::NotAfter => "this one has a later end date",
        Rule::Audit => "this one stops the auditing",
    })
}
