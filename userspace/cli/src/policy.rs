//! The options that make up a key's policy.

use anyhow::{Context, Result};
use jiff::Timestamp;
use nix::unistd::{Group, User};
use std::time::{SystemTime, UNIX_EPOCH};
use tinkey::{Policy, Use};
use x509_cert::der::DateTime;

#[derive(clap::Args)]
#[command(next_help_heading = "Policy")]
#[group(id = "policy")]
pub struct Rules {
    /// Allow only these uses: sign, decrypt, derive, encrypt, mac, wrap or unwrap
    #[arg(long, value_name = "USE,...", value_delimiter = ',')]
    allow: Vec<Use>,
    /// Let this user use the key, and nobody who is not named; may be repeated
    #[arg(long = "user", value_name = "USER", value_parser = user)]
    users: Vec<u32>,
    /// Let this group's members use the key, and nobody who is not named; may be repeated
    #[arg(long = "group", value_name = "GROUP", value_parser = group)]
    groups: Vec<u32>,
    /// The last day of use in UTC, such as 2030-06-30, or a time, such as 2030-06-30T12:00:00+02:00
    #[arg(long, value_name = "DATE", value_parser = last_second)]
    not_after: Option<SystemTime>,
    /// Record each use in the kernel's audit log
    #[arg(long)]
    audit: bool,
}

impl Rules {
    pub fn policy(&self) -> Policy {
        let mut policy = self.users.iter().fold(Policy::new(), |policy, &id| policy.with_user(id));
        policy = self.groups.iter().fold(policy, |policy, &id| policy.with_group(id));
        if !self.allow.is_empty() {
            policy = policy.with_uses(self.allow.iter().copied());
        }
        if let Some(time) = self.not_after {
            policy = policy.with_not_after(time);
        }
        if self.audit {
            policy = policy.with_audit();
        }
        policy
    }
}

/// Whether the end date in `policy` has passed.
pub fn has_expired(policy: &Policy) -> bool {
    policy.not_after().and_then(|end| end.elapsed().ok()).is_some_and(|since| since.as_secs() > 0)
}

fn user(text: &str) -> Result<u32> {
    id(User::from_name(text)?.map(|user| user.uid.as_raw()), text).context("there is no such user")
}

fn group(text: &str) -> Result<u32> {
    id(Group::from_name(text)?.map(|group| group.gid.as_raw()), text)
        .context("there is no such group")
}

/// As for `chown`, a name comes before a number. All ones is nobody's ID.
fn id(named: Option<u32>, text: &str) -> Option<u32> {
    named.or(text.parse().ok()).filter(|&id| id != u32::MAX)
}

fn last_second(text: &str) -> Result<SystemTime> {
    let end_of_day =
        format!("{text}T23:59:59Z").parse::<DateTime>().map(|day| day.to_system_time());
    let time = end_of_day.ok().or_else(|| text.parse::<Timestamp>().ok().map(Into::into));
    time.filter(|&time| time >= UNIX_EPOCH).context(
        "give a day from 1970 on, such as 2030-06-30, or a time with its offset, such as 2030-06-30T12:00:00Z",
    )
}
