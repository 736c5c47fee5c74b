//! What a key may do and where it came from, as format 2 keeps them in its authenticated header.
//!
//! A *policy* is the rules for one key. Requests carry it in the same form as key files:
//!
//! | bytes | field |
//! |---|---|
//! | 1 | the [`uses`] that are allowed |
//! | 1 | flags: [`policy::AUDIT`] |
//! | 1 | the number of users |
//! | 1 | the number of groups |
//! | 8 | the last second in which the key may be used, or all ones |
//! | 4 each | the users' IDs, then the groups' |
//!
//! A key's *terms* are its [`Origin`] in one byte, the time when it was made in eight, and then its
//! policy. Numbers are little-endian, and times are seconds since 1970.

use crate::descriptor::Descriptor;
use crate::Error;
use tinkey_abi::{policy, uses, MAX_PRINCIPALS};

const FIXED_LEN: usize = 12;
const NO_END: u64 = u64::MAX;

/// The longest policy, in bytes.
pub const MAX_POLICY_LEN: usize = FIXED_LEN + 4 * MAX_PRINCIPALS;
/// The bytes of terms that come before the policy.
pub(crate) const HISTORY_LEN: usize = 9;

impl Descriptor {
    /// Every one of the [`uses`] that such keys have.
    pub const fn uses(&self) -> u8 {
        (self.signing.is_some() as u8 * uses::SIGN)
            | (self.decrypts as u8 * uses::DECRYPT)
            | (self.derives as u8 * uses::DERIVE)
            | self.other_uses
    }
}

/// A well-formed policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy<'a> {
    fixed: &'a [u8; FIXED_LEN],
    ids: &'a [u8],
}

impl<'a> Policy<'a> {
    /// Reads the policy at the start of `bytes`, and returns what follows it too.
    pub fn split(bytes: &'a [u8]) -> Result<(Self, &'a [u8]), Error> {
        let (fixed, rest) = bytes.split_first_chunk().ok_or(Error::Malformed)?;
        let [uses, flags, users, groups, ..]: [u8; FIXED_LEN] = *fixed;
        let count = usize::from(users) + usize::from(groups);
        if uses == 0 || flags & !policy::AUDIT != 0 || count > MAX_PRINCIPALS {
            return Err(Error::Malformed);
        }
        let (ids, rest) = rest.split_at_checked(4 * count).ok_or(Error::Malformed)?;
        Ok((Self { fixed, ids }, rest))
    }

    /// Writes a policy to the start of `buffer`, and returns those bytes.
    pub fn encode<'b>(
        buffer: &'b mut [u8; MAX_POLICY_LEN],
        uses: u8,
        is_audited: bool,
        not_after: Option<u64>,
        [users, groups]: [&[u32]; 2],
    ) -> Result<&'b [u8], Error> {
        let len = FIXED_LEN + 4 * (users.len() + groups.len());
        let bytes = buffer.get_mut(..len).ok_or(Error::Malformed)?;
        let start =
            [uses, u8::from(is_audited) * policy::AUDIT, users.len() as u8, groups.len() as u8];
        let ids = users.iter().chain(groups).flat_map(|id| id.to_le_bytes());
        let fields = start.into_iter().chain(not_after.unwrap_or(NO_END).to_le_bytes()).chain(ids);
        bytes.iter_mut().zip(fields).for_each(|(to, from)| *to = from);
        Ok(bytes)
    }

    /// Fails if the policy allows a use that keys of this kind do not have.
    pub fn suiting(self, kind: &Descriptor) -> Result<Self, Error> {
        (self.uses() & !kind.uses() == 0).then_some(self).ok_or(Error::WrongKeyType)
    }

    /// The [`uses`] that are allowed. There is at least one.
    pub fn uses(&self) -> u8 {
        self.fixed[0]
    }

    /// Whether each use is to be recorded.
    pub fn is_audited(&self) -> bool {
        self.fixed[1] & policy::AUDIT != 0
    }

    /// The last second in which the key may be used.
    pub fn not_after(&self) -> Option<u64> {
        let [_, _, _, _, end @ ..] = *self.fixed;
        Some(u64::from_le_bytes(end)).filter(|&end| end != NO_END)
    }

    /// Whether it names no user and no group, and so is open to all.
    pub fn is_for_anyone(&self) -> bool {
        self.ids.is_empty()
    }

    /// The users who may use the key.
    pub fn users(&self) -> impl Iterator<Item = u32> + 'a {
        self.all_ids().take(self.fixed[2].into())
    }

    /// The groups whose members may use the key.
    pub fn groups(&self) -> impl Iterator<Item = u32> + 'a {
        self.all_ids().skip(self.fixed[2].into())
    }

    fn all_ids(&self) -> impl Iterator<Item = u32> + 'a {
        self.ids.chunks(4).filter_map(<[u8]>::first_chunk).map(|id| u32::from_le_bytes(*id))
    }

    /// Checks that this allows nothing that `old` forbids, or names the first rule that it widens.
    ///
    /// The kernel does not know who belongs to a group. So a user cannot take the place of a group.
    pub fn check_within(&self, old: &Policy<'_>) -> Result<(), Rule> {
        let keeps_to_its_users = !self.is_for_anyone()
            && self.users().all(|user| old.users().any(|listed| listed == user))
            && self.groups().all(|group| old.groups().any(|listed| listed == group));
        let end = |policy: &Policy<'_>| policy.not_after().unwrap_or(NO_END);
        let verdicts = [
            (Rule::Uses, self.uses() & !old.uses() == 0),
            (Rule::Users, old.is_for_anyone() || keeps_to_its_users),
            (Rule::NotAfter, end(self) <= end(old)),
            (Rule::Audit, self.is_audited() || !old.is_audited()),
        ];
        verdicts.into_iter().try_for_each(|(rule, holds)| holds.then_some(()).ok_or(rule))
    }
}

/// One field of a policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// [`Policy::uses`].
    Uses,
    /// [`Policy::users`] and [`Policy::groups`].
    Users,
    /// [`Policy::not_after`].
    NotAfter,
    /// [`Policy::is_audited`].
    Audit,
}

/// How a key came to be wrapped. The number is stored in key files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Origin {
    /// It was once in format 1, which does not say.
    Unknown = 0,
    /// The module made it, so it was never in RAM.
    Generated = 1,
    /// It came in plaintext.
    Imported = 2,
    /// The unprotected engine made it, with the master key in RAM.
    GeneratedUnprotected = 3,
}

/// All that format 2 adds to a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms<'a> {
    /// How it came to be wrapped.
    pub origin: Origin,
    /// When that was, or zero if the origin is unknown.
    pub created: u64,
    /// What it may do.
    pub policy: Policy<'a>,
}

impl<'a> Terms<'a> {
    /// The terms of a key of which nothing is known but its policy.
    pub(crate) fn of_unknown_origin(policy: Policy<'a>) -> Self {
        Self { origin: Origin::Unknown, created: 0, policy }
    }

    /// Reads the terms at the start of `bytes`, and returns what follows them too.
    pub(crate) fn split(bytes: &'a [u8]) -> Result<(Self, &'a [u8]), Error> {
        let (&[origin, created @ ..], rest) =
            bytes.split_first_chunk::<HISTORY_LEN>().ok_or(Error::Malformed)?;
        let origin = match origin {
            0 => Origin::Unknown,
            1 => Origin::Generated,
            2 => Origin::Imported,
            3 => Origin::GeneratedUnprotected,
            _ => return Err(Error::Malformed),
        };
        let (policy, rest) = Policy::split(rest)?;
        Ok((Self { origin, created: u64::from_le_bytes(created), policy }, rest))
    }

    /// The inverse of [`Terms::split`].
    pub(crate) fn bytes(self) -> impl Iterator<Item = u8> + 'a {
        let policy = self.policy.fixed.iter().chain(self.policy.ids).copied();
        [self.origin as u8].into_iter().chain(self.created.to_le_bytes()).chain(policy)
    }
}
