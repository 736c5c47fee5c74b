//! What the checks are run on: this machine, and its device if that can be used.

use super::cases::{self, Case};
use super::cpus::Cpus;
use super::outcome::{skip, Outcome, Stop};
use crate::args::Selftest;
use crate::cpuinfo::CpuInfo;
use crate::session::Session;
use crate::{flaws, machine};
use anyhow::{Context, Result};
use serde_json::{json, Value};
use std::cell::OnceCell;
use tinkey::{Backend, Device, Error, Hsm, KeyType, Observer, Protection, Status};
use tinkey_engine::Features;

pub struct Subject {
    pub cpus: Cpus,
    pub info: CpuInfo,
    /// The types of key that the checks use.
    pub types: Vec<KeyType>,
    /// Those that they leave out, each with the reason.
    pub left_out: Vec<(KeyType, &'static str)>,
    disruptive: bool,
    device: Outcome<Device>,
    cases: OnceCell<Outcome<Vec<Case>>>,
}

impl Subject {
    pub fn new(session: &Session, args: &Selftest) -> Result<Self> {
        let device = if session.is_unprotected() {
            skip("--unprotected leaves the device out")
        } else {
            Device::open().map_err(Stop::from)
        };
        let (mut types, mut left_out) = (Vec::new(), Vec::new());
        let is_slow = |key_type| matches!(key_type, KeyType::Rsa { bits: 2049.. });
        for &key_type in KeyType::GENERATED {
            let is_named = args.types.contains(&key_type);
            if !is_named && !args.types.is_empty() {
                continue;
            } else if !cases::is_known(key_type) {
                left_out.push((key_type, "it has no known answer"));
            } else if !is_named && is_slow(key_type) && machine::is_emulated() {
                left_out.push((key_type, "it takes minutes in an emulator, so it needs --type"));
            } else {
                types.push(key_type);
            }
        }
        Ok(Self {
            cpus: Cpus::allowed().context("cannot learn which CPUs this process may use")?,
            info: CpuInfo::read(),
            types,
            left_out,
            disruptive: args.disruptive,
            device,
            cases: OnceCell::new(),
        })
    }

    fn device(&self) -> Outcome<&Device> {
        self.device.as_ref().map_err(Stop::clone)
    }

    /// The device's state at this moment.
    pub fn status(&self) -> Outcome<Status> {
        Ok(self.device()?.status()?)
    }

    /// The same, for checks that need the device unlocked.
    pub fn unlocked(&self) -> Outcome<Status> {
        let status = self.status()?;
        Ok(status.vault_id().map(|_| status).ok_or(Error::Locked)?)
    }

    /// Skips a check that does what `harm` says, unless the user has allowed that.
    pub fn may_disturb(&self, harm: &str) -> Outcome<()> {
        if !self.disruptive {
            return skip(format_args!("{harm}, so it needs --disruptive"));
        }
        Ok(())
    }

    /// The cases that `backend` offers, at least one. Their keys are wrapped by the device, once, and
    /// exist only in this process.
    pub fn cases(&self, backend: Backend) -> Outcome<Vec<&Case>> {
        self.unlocked()?;
        let all = self.cases.get_or_init(|| cases::import(&Hsm::device()?, &self.types));
        let all = all.as_ref().map_err(Stop::clone)?;
        let offered: Vec<_> = all.iter().filter(|case| backend.supports(case.key_type)).collect();
        if offered.is_empty() {
            return skip("none of the chosen types of key serves for it");
        }
        Ok(offered)
    }

    /// Runs `check` on the device, if `backend` can and may be used.
    pub fn on_backend(&self, backend: Backend, check: impl FnOnce(&Hsm) -> Outcome) -> Outcome {
        let is_offered = || self.status()?.obstacle(backend).map_or(Ok(()), skip);
        is_offered()?;
        if backend == Backend::Copker {
            self.may_disturb("copker stalls every CPU")?;
        }
        let outcome = check(&Hsm::device()?.with_backend(backend)?);
        // An obstacle can come to light with the first request, or arise at any time.
        let refusal = tinkey_core::Error::Unsupported.to_string();
        if matches!(&outcome, Err(Stop::Failed(why)) if why.ends_with(&refusal)) {
            is_offered()?;
        }
        outcome
    }

    /// The CPU path that the device takes for ordinary requests.
    pub fn cpu_path(&self) -> Outcome<Features> {
        let name = self.device()?.cpu_path();
        let path = Features::ALL.into_iter().find(|path| Some(path.name()) == name);
        Ok(path.ok_or(Error::AbiVersion)?)
    }

    /// The device, on `path` and on the caller's own CPU, and the observer that times its slices.
    pub fn on_path(&self, path: Features) -> Outcome<(Hsm, Observer)> {
        require(path)?;
        if path > self.cpu_path()? {
            return skip("the module has baseline=1, or this path failed at load: see dmesg");
        }
        let observer = Observer::of_slices(path);
        Ok((Hsm::observed(&observer)?, observer))
    }

    /// What a bug report needs. It names no vault, key, path, host or kernel address.
    pub fn describe(&self) -> Value {
        let status = self.status().ok();
        let protections = |status: Status| -> Value {
            Protection::ALL.iter().map(|&p| (p.to_string(), status.is_on(p))).collect()
        };
        json!({
            "kernel": self.info.release(),
            "cpu": self.info.field("model name"),
            "cpu_family": self.info.number("cpu family"),
            "cpu_model": self.info.number("model"),
            "cpu_stepping": self.info.number("stepping"),
            "microcode": self.info.field("microcode"),
            "cpus_online": self.info.online(),
            "cpu_path": self.cpu_path().ok().map(Features::name),
            "unlocked": status.map(|status| status.vault_id().is_some()),
            "protections": status.map(protections),
            "weaknesses": Value::from_iter(machine::weaknesses().map(|w| (w.name, w.present))),
            "flaws": flaws::json(&flaws::flaws()),
        })
    }
}

/// Skips a check of a CPU path that this CPU does not have.
pub fn require(path: Features) -> Outcome<()> {
    match tinkey_engine::missing_cpu_feature() {
        Some(feature) => skip(Error::CpuFeature(feature)),
        None if path > tinkey_engine::features() => skip("the CPU lacks this path's instructions"),
        None => Ok(()),
    }
}
