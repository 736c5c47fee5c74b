//! The rules for a key, and where it came from.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use tinkey_abi::uses;
use tinkey_core::policy as stored;

/// The last second of the year 9999. Any later time counts as this one.
const LAST_SECOND: u64 = 253_402_300_799;

/// Something that a key can be allowed to do. Parses from and prints as its name, such as `sign`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Use {
    /// Signing.
    Sign,
    /// Decrypting.
    Decrypt,
    /// Agreeing on a secret.
    Derive,
    /// Encrypting with a secret key.
    Encrypt,
    /// Computing a message authentication code.
    Mac,
    /// Wrapping another key.
    Wrap,
    /// Unwrapping another key.
    Unwrap,
}

impl Use {
    /// Every use of this release.
    pub const ALL: &'static [Self] = &[
        Self::Sign,
        Self::Decrypt,
        Self::Derive,
        Self::Encrypt,
        Self::Mac,
        Self::Wrap,
        Self::Unwrap,
    ];

    pub(crate) fn bit_and_name(self) -> (u8, &'static str) {
        match self {
            Self::Sign => (uses::SIGN, "sign"),
            Self::Decrypt => (uses::DECRYPT, "decrypt"),
            Self::Derive => (uses::DERIVE, "derive"),
            Self::Encrypt => (uses::ENCRYPT, "encrypt"),
            Self::Mac => (uses::MAC, "mac"),
            Self::Wrap => (uses::WRAP, "wrap"),
            Self::Unwrap => (uses::UNWRAP, "unwrap"),
        }
    }

    pub(crate) fn in_bits(bits: u8) -> impl Iterator<Item = Self> + Clone {
        Self::ALL.iter().copied().filter(move |own| own.bit_and_name().0 & bits != 0)
    }
}

impl fmt::Display for Use {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.bit_and_name().1)
    }
}

/// What a key may do, for whom, and until when. The module enforces it.
///
/// A rule that is not set restricts nothing in a new key, and stays as it is in
/// [`Hsm::restrict`](crate::Hsm::restrict). Users and groups are one rule.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    pub(crate) uses: Option<u8>,
    users: Vec<u32>,
    groups: Vec<u32>,
    pub(crate) not_after: Option<u64>,
    is_audited: bool,
}

impl Policy {
    /// The most users and groups, together, that a policy can name.
    pub const MAX_PRINCIPALS: usize = tinkey_abi::MAX_PRINCIPALS;

    /// A policy with no rule.
    pub fn new() -> Self {
        Self::default()
    }

    /// Allows these uses only. The key's type must have each of them.
    pub fn with_uses(self, uses: impl IntoIterator<Item = Use>) -> Self {
        let bits = uses.into_iter().fold(0, |bits, own| bits | own.bit_and_name().0);
        Self { uses: Some(bits), ..self }
    }

    /// Adds a user, by its ID in the initial user namespace. Once a user or a group is named, nobody
    /// else may use the key, not even root.
    pub fn with_user(mut self, id: u32) -> Self {
        insert(&mut self.users, id);
        self
    }

    /// Adds the members of a group, as [`Policy::with_user`] adds a user.
    pub fn with_group(mut self, id: u32) -> Self {
        insert(&mut self.groups, id);
        self
    }

    /// Sets the last second in which the key may be used.
    pub fn with_not_after(self, time: SystemTime) -> Self {
        let seconds = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        Self { not_after: Some(seconds.min(LAST_SECOND)), ..self }
    }

    /// Has the module record each use of the key.
    pub fn with_audit(self) -> Self {
        Self { is_audited: true, ..self }
    }

    /// The uses that are allowed, if that rule is set. In a key's own policy it always is.
    pub fn uses(&self) -> Option<Vec<Use>> {
        Some(Use::in_bits(self.uses?).collect())
    }

    /// Whether the rule on uses lets the key do this.
    pub fn allows(&self, wanted: Use) -> bool {
        self.uses.is_none_or(|bits| bits & wanted.bit_and_name().0 != 0)
    }

    /// The users' IDs.
    pub fn users(&self) -> &[u32] {
        &self.users
    }

    /// The groups' IDs.
    pub fn groups(&self) -> &[u32] {
        &self.groups
    }

    /// The last second in which the key may be used.
    pub fn not_after(&self) -> Option<SystemTime> {
        self.not_after.map(time)
    }

    /// Whether each use is recorded.
    pub fn is_audited(&self) -> bool {
        self.is_audited
    }

    /// This policy, with the rules of `old` where it has none.
    pub(crate) fn or(&self, old: &Self) -> Self {
        let names = if self.users.is_empty() && self.groups.is_empty() { old } else { self };
        Self {
            uses: self.uses.or(old.uses),
            not_after: self.not_after.or(old.not_after),
            is_audited: self.is_audited || old.is_audited,
            ..names.clone()
        }
    }

    /// The policy of a key whose type has `all_uses`.
    pub(crate) fn of_key(policy: Option<stored::Policy<'_>>, all_uses: u8) -> Self {
        policy.map_or(Self { uses: Some(all_uses), ..Self::new() }, |policy| Self {
            uses: Some(policy.uses()),
            users: policy.users().collect(),
            groups: policy.groups().collect(),
            not_after: policy.not_after(),
            is_audited: policy.is_audited(),
        })
    }
}

fn insert(ids: &mut Vec<u32>, id: u32) {
    if !ids.contains(&id) {
        ids.push(id);
    }
}

pub(crate) fn time(seconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(seconds.min(LAST_SECOND))
}

/// How a key came to be wrapped. Prints as its name, such as `generated`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// It is or was in format 1, which does not say.
    Unknown,
    /// tinkey made it, and has never given it out.
    Generated,
    /// It came in plaintext, so copies may exist elsewhere.
    Imported,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Unknown => "unknown",
            Self::Generated => "generated",
            Self::Imported => "imported",
        })
    }
}

/// The rule for which the module refused a request. Prints as its name in audit records, such as `use`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// The key's policy does not allow the use.
    Use,
    /// It names neither the caller nor one of the caller's groups.
    User,
    /// Its end date has passed.
    Expired,
    /// The key is revoked.
    Revoked,
    /// An RSA key that may only sign was given something other than an encoded signature.
    Encoding,
    /// A new policy would allow what the old one does not.
    Wider,
    /// An RSA key that may only decrypt gave a result without valid padding.
    Padding,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Use => "use",
            Self::User => "user",
            Self::Expired => "expired",
            Self::Revoked => "revoked",
            Self::Encoding => "encoding",
            Self::Wider => "wider",
            Self::Padding => "padding",
        })
    }
}
