//! `show`: what a key is, where it came from, and what it may do.

use crate::session::Session;
use crate::{files, policy};
use anyhow::Result;
use nix::unistd::{Group, User};
use serde_json::{json, Value};
use std::time::SystemTime;
use tinkey::{Error, Hsm, Key, Refusal, Use};
use x509_cert::der::DateTime;

pub fn show(session: &Session, name: &str, json: bool) -> Result<()> {
    let key = session.key(name)?;
    // Anyone can write a header, so only the master key can confirm one. The unprotected engine would
    // need the passphrase for that, and showing a key asks for none.
    let verdict = (!session.is_unprotected()).then(|| Hsm::device()?.check(&key));
    let (is_verified, is_refused_as_revoked) = match verdict {
        Some(Ok(())) => (true, false),
        Some(Err(Error::Refused { rule, .. })) => (true, rule == Refusal::Revoked),
        Some(Err(error @ Error::DamagedKey(_))) => return Err(error.into()),
        Some(Err(_)) | None => (false, false),
    };
    let is_revoked =
        is_refused_as_revoked || session.store()?.revocations()?.contains(key.fingerprint());
    if is_revoked && is_verified && !is_refused_as_revoked {
        files::note(
            "warning: the device has not been told that this key is revoked: run `tinkey unlock`",
        );
    }
    let report = Report { name, uri: session.store()?.uri(name)?, key, is_verified, is_revoked };
    files::print(if json { format!("{:#}\n", report.json()) } else { report.text() })
}

struct Report<'a> {
    name: &'a str,
    uri: String,
    key: Key,
    is_verified: bool,
    is_revoked: bool,
}

impl Report<'_> {
    fn uses(&self) -> Vec<String> {
        self.key.policy().uses().iter().flatten().map(Use::to_string).collect()
    }

    fn json(&self) -> Value {
        let (key, policy) = (&self.key, self.key.policy());
        json!({
            "name": self.name,
            "type": key.public_key().key_type().to_string(),
            "length": key.secret_len(),
            "fingerprint": key.fingerprint().to_string(),
            "format": key.format(),
            "vault": key.vault_id().to_string(),
            "uri": self.uri,
            "origin": key.origin().to_string(),
            "generated_unprotected": key.was_generated_unprotected(),
            "created": key.created().and_then(date),
            "allow": self.uses(),
            "users": policy.users(),
            "groups": policy.groups(),
            "not_after": policy.not_after().and_then(date),
            "expired": policy::has_expired(policy),
            "audit": policy.is_audited(),
            "revoked": self.is_revoked,
            "verified": self.is_verified,
        })
    }

    fn text(&self) -> String {
        let (key, policy) = (&self.key, self.key.policy());
        let when = |condition, text| if condition { text } else { "" };
        let yes_or_no = |condition| if condition { "yes" } else { "no" }.to_owned();
        let user = |&id: &u32| {
            named("user", id, User::from_uid(id.into()).ok().flatten().map(|user| user.name))
        };
        let group = |&id: &u32| {
            named("group", id, Group::from_gid(id.into()).ok().flatten().map(|group| group.name))
        };
        let who: Vec<_> =
            policy.users().iter().map(user).chain(policy.groups().iter().map(group)).collect();
        let end = policy.not_after().and_then(date).unwrap_or("no end".into());
        let unverified = "no: that takes the device, unlocked with this key's vault";
        let length = key.secret_len().map_or(String::new(), |len| format!(" ({len} bytes)"));
        let rows = [
            ("name:", self.name.to_owned()),
            ("type:", format!("{}{length}", key.key_type())),
            ("fingerprint:", key.fingerprint().to_string()),
            ("format:", key.format().to_string()),
            ("vault:", key.vault_id().to_string()),
            ("URI:", self.uri.clone()),
            (
                "origin:",
                format!(
                    "{}{}",
                    key.origin(),
                    when(key.was_generated_unprotected(), " (by the unprotected engine)")
                ),
            ),
            ("created:", key.created().and_then(date).unwrap_or("unknown".into())),
            ("allow:", self.uses().join(", ")),
            ("for:", if who.is_empty() { "anyone with the file".into() } else { who.join(", ") }),
            ("not after:", end + when(policy::has_expired(policy), " (EXPIRED)")),
            ("audit:", yes_or_no(policy.is_audited())),
            ("revoked:", yes_or_no(self.is_revoked)),
            ("verified:", if self.is_verified { "yes" } else { unverified }.into()),
        ];
        rows.map(|(label, value)| format!("{label:13}{value}\n")).concat()
    }
}

fn named(kind: &str, id: u32, name: Option<String>) -> String {
    name.map_or(format!("{kind} {id}"), |name| format!("{kind} {name} ({id})"))
}

/// A time as in RFC 3339.
fn date(time: SystemTime) -> Option<String> {
    DateTime::from_system_time(time).ok().map(|time| time.to_string())
}
