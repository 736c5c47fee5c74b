//! `status --check` and `status --prometheus`, for programs that watch a machine.

use crate::policy;
use crate::session::Session;
use anyhow::{bail, ensure, Result};
use std::io::ErrorKind;
use tinkey::{Counters, Device, Error, Protection, Status, VaultId};

/// Fails, with the reason, unless the store's keys can be used now. Returns the names of the keys that
/// have expired. Neither they nor revoked keys are a failure, as they have ended on purpose.
///
/// A monitor may be unable to read the vault or some of the keys, and so goes by those that it can.
pub fn check(session: &Session) -> Result<Vec<String>> {
    let store = session.store()?;
    let in_use =
        if session.is_unprotected() { store.vault()?.id() } else { unlocked_vault(session)? };
    ensure!(!store.has_unfinished_rekey(), Error::RekeyUnfinished(store.dir().into()));
    let is_hidden = |error: &Error| matches!(error, Error::Io { source, .. } if source.kind() == ErrorKind::PermissionDenied);
    let mut is_known = match store.vault() {
        Ok(vault) if vault.id() == in_use => true,
        Ok(_) => bail!(Error::OtherStore(store.dir().into())),
        Err(error) if is_hidden(&error) || matches!(error, Error::VaultMissing(_)) => false,
        Err(error) => bail!(error),
    };
    let listed = match store.revocations() {
        Err(error) if is_hidden(&error) => 0,
        list => list?.iter().len() as u64,
    };
    ensure!(
        listed == 0 || session.is_unprotected() || Device::open()?.counters()?.revoked_keys() >= listed,
        "the device lacks some of the store's revoked keys, so those still work: run `tinkey unlock`"
    );
    let mut expired = Vec::new();
    for name in store.names()? {
        match store.key(&name) {
            Ok(key) if key.vault_id() == in_use => {
                is_known = true;
                expired.extend(policy::has_expired(key.policy()).then_some(name));
            }
            Ok(_) => bail!("{name:?}: {}", Error::OtherVault),
            Err(error) if is_hidden(&error) || matches!(error, Error::KeyMissing { .. }) => {}
            Err(error) => bail!("{name:?}: {error}"),
        }
    }
    ensure!(is_known, "{} has no vault and no key that this user can read", store.dir().display());
    Ok(expired)
}

fn unlocked_vault(session: &Session) -> Result<VaultId> {
    let status = Device::open()?.status()?;
    let vault = status.vault_id().ok_or(Error::Locked)?;
    ensure!(status.cpus_with_key() > 0, Error::MasterKeyLost);
    if let Some(obstacle) = status.obstacle(session.backend()) {
        bail!("the {} backend is not available: {obstacle}", session.backend());
    }
    Ok(vault)
}

/// The metrics in Prometheus's text format. One that cannot be known is left out.
pub fn prometheus(
    session: &Session,
    state: &str,
    status: Option<&Status>,
    counters: Option<&Counters>,
) -> String {
    let mut text = Metrics::default();
    let states =
        ["unlocked", "locked", "missing", "inaccessible"].map(|own| (own, u64::from(own == state)));
    text.labelled("device_state", "The state of the device.", "state", states);
    let checked = check(session).ok();
    text.single(
        "store_usable",
        "Whether the store's keys can be used now.",
        checked.is_some().into(),
    );
    if let Some(expired) = checked {
        text.single(
            "store_expired_keys",
            "The store's keys whose end date has passed.",
            expired.len() as u64,
        );
    }
    if let Some(status) = status {
        text.single("cpus_online", "The CPUs that are online.", status.cpus_online().into());
        text.single(
            "cpus_with_key",
            "The CPUs that hold the master key.",
            status.cpus_with_key().into(),
        );
        let protections = Protection::ALL.iter().map(|&own| (own, status.is_on(own).into()));
        text.labelled(
            "protection_on",
            "Whether a protection is in force.",
            "protection",
            protections,
        );
        text.single(
            "abandoned_slices_total",
            "The slices that NMIs have cut short.",
            status.abandoned_slices(),
        );
    }
    if let Some(counters) = counters {
        text.single(
            "requests_total",
            "The requests that have ended, in whatever way.",
            counters.requests(),
        );
        text.single(
            "errors_total",
            "The requests that failed, other than by a refusal.",
            counters.errors(),
        );
        text.labelled("refusals_total", "The refusals, by rule.", "rule", counters.refusals());
        text.single(
            "revoked_keys",
            "The keys in the module's list of revoked keys.",
            counters.revoked_keys(),
        );
        text.single(
            "audit_on",
            "Whether the kernel's audit system takes records.",
            counters.is_auditing().into(),
        );
    }
    text.0
}

/// No label's value is a user's text, so none needs escaping.
#[derive(Default)]
struct Metrics(String);

impl Metrics {
    fn describe(&mut self, name: &str, help: &str) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.0 += &format!("# HELP tinkey_{name} {help}\n# TYPE tinkey_{name} {kind}\n");
    }

    fn single(&mut self, name: &str, help: &str, value: u64) {
        self.describe(name, help);
        self.0 += &format!("tinkey_{name} {value}\n");
    }

    fn labelled<L: std::fmt::Display>(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        values: impl IntoIterator<Item = (L, u64)>,
    ) {
        self.describe(name, help);
        for (own, value) in values {
            self.0 += &format!("tinkey_{name}{{{label}=\"{own}\"}} {value}\n");
        }
    }
}
