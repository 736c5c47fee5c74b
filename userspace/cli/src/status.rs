//! `status`: reports whatever state the device and the store are in. Only `--check` makes it fail.

use crate::flaws::{self, Flaw};
use crate::machine::{self, Weakness};
use crate::session::Session;
use crate::{args, files, monitor};
use anyhow::Result;
use serde_json::{json, Value};
use std::fmt::Display;
use tinkey::{
    Backend, Counters, Device, Error, Hsm, MasterKey, Protection, Status, Store, VaultId,
};

pub fn status(session: &Session, args: &args::Status) -> Result<()> {
    let store = session.store()?;
    let report = Report {
        device: Device::open().and_then(|device| device.status()),
        counters: Device::open().and_then(|device| device.counters()).ok(),
        unprotected: session.is_unprotected(),
        cpu_path: cpu_path(session),
        store_vault: store.vault().map(|vault| vault.id()),
        store,
        weaknesses: machine::weaknesses().into(),
        flaws: flaws::flaws(),
    };
    files::print(match (args.json, args.prometheus) {
        (true, _) => format!("{:#}\n", report.json()),
        (_, true) => monitor::prometheus(
            session,
            report.state(),
            report.device.as_ref().ok(),
            report.counters.as_ref(),
        ),
        _ => report.text(),
    })?;
    if args.check {
        for name in monitor::check(session)? {
            files::note(format_args!("warning: the key {name:?} has expired"));
        }
        // The unprotected engine also needs the right passphrase.
        session.hsm()?;
    }
    Ok(())
}

/// The CPU path that commands take. It does not depend on the master key, so any will do to ask.
fn cpu_path(session: &Session) -> Option<&'static str> {
    let hsm = if session.is_unprotected() {
        MasterKey::generate().and_then(|key| Hsm::unprotected(&key))
    } else {
        Hsm::device()
    };
    hsm.ok()?.cpu_path()
}

struct Report {
    device: tinkey::Result<Status>,
    counters: Option<Counters>,
    unprotected: bool,
    cpu_path: Option<&'static str>,
    store: Store,
    store_vault: tinkey::Result<VaultId>,
    weaknesses: Vec<Weakness>,
    flaws: Vec<Flaw>,
}

impl Report {
    fn state(&self) -> &'static str {
        match &self.device {
            Ok(status) if status.vault_id().is_some() => "unlocked",
            Ok(_) => "locked",
            Err(Error::DeviceMissing) => "missing",
            Err(_) => "inaccessible",
        }
    }

    fn unlocked_vault(&self) -> Option<VaultId> {
        self.device.as_ref().ok()?.vault_id()
    }

    fn store_is_unlocked(&self) -> Option<bool> {
        Some(self.unlocked_vault()? == *self.store_vault.as_ref().ok()?)
    }

    fn json(&self) -> Value {
        let status = self.device.as_ref().ok();
        let protections = |status: &Status| -> Value {
            Protection::ALL.iter().map(|&p| (p.to_string(), status.is_on(p))).collect()
        };
        let backends = |status: &Status| -> Value {
            let entry = |backend| json!({"available": status.offers(backend), "reason": status.reason(backend)});
            Backend::ALL.iter().map(|&backend| (backend.to_string(), entry(backend))).collect()
        };
        json!({
            "state": self.state(),
            "error": self.device.as_ref().err().map(Error::to_string),
            "unprotected": self.unprotected,
            "cpu_path": self.cpu_path,
            "vault": self.unlocked_vault().map(|id| id.to_string()),
            "cpus_online": status.map(Status::cpus_online),
            "cpus_with_key": status.map(Status::cpus_with_key),
            "abandoned_slices": status.map(Status::abandoned_slices),
            "backends": status.map(backends),
            "transactions": status.map(Status::transactions).map(|counts| json!({
                "commits": counts.commits,
                "conflict_aborts": counts.conflict_aborts,
                "capacity_aborts": counts.capacity_aborts,
                "other_aborts": counts.other_aborts,
            })),
            "requests": self.counters.map(|counters| counters.requests()),
            "errors": self.counters.map(|counters| counters.errors()),
            "refusals": self.counters.map(|counters| Value::from_iter(counters.refusals())),
            "revoked_keys": self.counters.map(|counters| counters.revoked_keys()),
            "auditing": self.counters.map(|counters| counters.is_auditing()),
            "protections": status.map(protections),
            "store": {
                "path": self.store.dir().to_string_lossy(),
                "vault": self.store_vault.as_ref().ok().map(VaultId::to_string),
                "error": self.store_vault.as_ref().err().map(Error::to_string),
                "unlocked": self.store_is_unlocked(),
                "unfinished_rekey": self.store.has_unfinished_rekey(),
            },
            "weaknesses": Value::from_iter(self.weaknesses.iter().map(|w| (w.name, w.present))),
            "flaws": flaws::json(&self.flaws),
        })
    }

    fn text(&self) -> String {
        let mut text = Text::default();
        if self.unprotected {
            text.row("mode", "unprotected: commands bypass the device, and nothing is protected");
        }
        match &self.device {
            Ok(_) => text.row("device", self.state()),
            Err(error) => text.row("device", format!("{} ({error})", self.state())),
        }
        if let Some(id) = self.unlocked_vault() {
            let whose = match self.store_is_unlocked() {
                Some(true) => " (this store's)",
                Some(false) if self.store.has_unfinished_rekey() => "",
                Some(false) => " (NOT this store's: run `tinkey unlock` to use its keys)",
                None => "",
            };
            text.row("unlocked vault", format!("{id}{whose}"));
        }
        text.row("store", self.store.dir().display());
        match &self.store_vault {
            Ok(id) => text.row("store's vault", id),
            Err(error) => text.row("store's vault", error),
        }
        if self.store.has_unfinished_rekey() {
            text.row("rekey", "NOT FINISHED: run `tinkey rekey`");
        }
        if let Some(path) = self.cpu_path {
            text.row("CPU path", path);
        }
        if let Some(counters) = &self.counters {
            text.counters(counters);
        }
        if let Ok(status) = &self.device {
            text.device(status);
        }
        text.heading("what weakens the protection here");
        for Weakness { name, present, advice } in &self.weaknesses {
            match present {
                Some(true) => text.item(name, format!("yes: {advice}")),
                Some(false) => text.item(name, "no"),
                None => text.item(name, "unknown"),
            }
        }
        text.heading("CPU flaws that leak registers");
        self.flaws.iter().for_each(|flaw| text.item(flaw.name, flaw));
        text.0
    }
}

/// Two columns.
#[derive(Default)]
struct Text(String);

impl Text {
    fn device(&mut self, status: &Status) {
        let (holding, online) = (status.cpus_with_key(), status.cpus_online());
        let unlocked = status.vault_id().is_some();
        let fix = if unlocked && holding < online { " (`tinkey unlock` loads all)" } else { "" };
        self.row("CPUs with the key", format!("{holding} of {online}{fix}"));
        self.row("abandoned slices", status.abandoned_slices());
        self.heading("backends");
        for &backend in Backend::ALL {
            let state = if status.offers(backend) { "available" } else { "unavailable" };
            self.item(backend, format!("{state}: {}", status.reason(backend)));
        }
        if status.offers(Backend::Tsx) {
            let counts = status.transactions();
            let aborts = format!(
                "{} for conflicts, {} for capacity, {} otherwise",
                counts.conflict_aborts, counts.capacity_aborts, counts.other_aborts
            );
            self.row("tsx commits", counts.commits);
            self.row("tsx aborts", aborts);
        }
        self.heading("protections");
        for &protection in Protection::ALL {
            let is_idle = protection == Protection::BreakpointSlots && !unlocked;
            let state = match (status.is_on(protection), is_idle) {
                (true, _) => "on",
                (false, true) => "off (held only while unlocked)",
                (false, false) => "off",
            };
            self.item(protection, state);
        }
    }

    fn counters(&mut self, counters: &Counters) {
        self.row("requests", counters.requests());
        self.row("errors", counters.errors());
        self.row("refusals", counters.refusals().map(|(_, count)| count).sum::<u64>());
        self.row("revoked keys", counters.revoked_keys());
        self.row(
            "audit",
            if counters.is_auditing() {
                "on"
            } else {
                "off: nothing is recorded until auditd runs"
            },
        );
    }

    fn heading(&mut self, title: &str) {
        self.0 += &format!("{title}:\n");
    }

    fn item(&mut self, name: impl Display, value: impl Display) {
        self.row(&format!("  {name}"), value);
    }

    fn row(&mut self, name: &str, value: impl Display) {
        self.0 += &format!("{:21}{value}\n", format!("{name}:"));
    }
}
