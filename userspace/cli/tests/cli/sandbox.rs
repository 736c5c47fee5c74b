//! A scratch directory in which to run shell commands.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};
use tempfile::TempDir;

/// Holds the passphrase file `pass`. The environment selects that, the store `store` and the
/// unprotected engine.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        fs::write(sandbox.path("pass"), "correct horse\n").unwrap();
        sandbox
    }

    /// Also has a vault, and in it the key `www` from `key.pem`.
    pub fn with_key() -> Self {
        let sandbox = Self::new();
        sandbox.check("tinkey init --kdf-memory 1 && openssl genrsa -out key.pem 1024");
        sandbox.check("tinkey import www key.pem");
        sandbox
    }

    /// Also has the slot `laptop`, whose holder the script `./ask` asks, and `paper`, whose code is in `code`.
    pub fn with_slots() -> Self {
        let sandbox = Self::with_key();
        sandbox.check(
            "openssl ecparam -name prime256v1 -genkey -out laptop.pem \
             && openssl pkey -in laptop.pem -pubout -out laptop.pub \
             && printf '#!/bin/sh\nexec openssl pkeyutl -derive -inkey laptop.pem -peerkey /dev/stdin' > ask \
             && chmod +x ask \
             && tinkey slot add laptop --holder laptop.pub && tinkey slot add paper --recovery > code",
        );
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, script: &str) -> Command {
        let programs = Path::new(env!("CARGO_BIN_EXE_tinkey")).parent().unwrap();
        let mut command = Command::new("bash");
        command.args(["-o", "pipefail", "-c", script]).current_dir(&self.0).stdin(Stdio::null());
        command.env_clear().env("HOME", self.0.path());
        command.env("PATH", format!("{}:{}", programs.display(), env::var("PATH").unwrap()));
        command.env("TINKEY_STORE", "store").env("TINKEY_PASSPHRASE_FILE", "pass");
        command.env("TINKEY_UNPROTECTED", "1");
        command
    }

    /// The exit status, and both outputs together.
    pub fn run(&self, script: &str) -> (i32, String) {
        let output = self.command(&format!("exec 2>&1; {script}; exit")).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8_lossy(&output.stdout).into())
    }

    pub fn succeeds(&self, script: &str) -> bool {
        self.run(script).0 == 0
    }

    #[track_caller]
    pub fn check(&self, script: &str) -> String {
        let (status, output) = self.run(script);
        assert_eq!(status, 0, "{script}\n{output}");
        output
    }
}
