//! Collects the checks' outcomes, and prints them.

use super::outcome::{Outcome, Stop};
use crate::files;
use anyhow::{ensure, Result};
use serde_json::{json, Map, Value};
use std::fmt::Display;

/// The numbers that a check has measured, by name.
pub type Figures = Map<String, Value>;

/// Text comes line by line, as the checks end. JSON comes at the end.
pub struct Report {
    json: bool,
    checks: Vec<Value>,
    printed: Result<()>,
}

impl Report {
    pub fn new(json: bool) -> Self {
        Self { json, checks: Vec::new(), printed: Ok(()) }
    }

    /// Runs a check, unless nobody is left to read of it.
    pub fn check(&mut self, name: impl Display, run: impl FnOnce(&mut Figures) -> Outcome) {
        if self.printed.is_err() {
            return;
        }
        let (name, mut figures) = (name.to_string(), Figures::new());
        let (result, detail) = match run(&mut figures) {
            Ok(found) => ("passed", found),
            Err(Stop::Skipped(why)) => ("skipped", why),
            Err(Stop::Aborted) => ("skipped", "no transaction committed".into()),
            Err(Stop::Failed(why)) => ("failed", why),
        };
        if !self.json {
            let result = result.replace("failed", "FAILED");
            self.printed = files::print(format!("{result:7}  {name:25}  {detail}\n"));
        }
        let check = json!({"name": name, "result": result, "detail": detail, "figures": figures});
        self.checks.push(check);
    }

    /// Fails if a check has.
    pub fn finish(self, machine: Value) -> Result<()> {
        self.printed?;
        let count = |result| self.checks.iter().filter(|check| check["result"] == result).count();
        let [passed, skipped, failed] = ["passed", "skipped", "failed"].map(count);
        files::print(if self.json {
            let report = json!({
                "version": env!("CARGO_PKG_VERSION"),
                "machine": machine,
                "checks": self.checks,
                "passed": passed,
                "skipped": skipped,
                "failed": failed,
            });
            format!("{report:#}\n")
        } else {
            format!("{passed} passed, {skipped} skipped, {failed} failed\n")
        })?;
        ensure!(failed == 0, "the self-test failed");
        Ok(())
    }
}
