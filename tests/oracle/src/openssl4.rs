//! OpenSSL 4's command, which has ML-DSA and ML-KEM. The library that the tests link may have neither.

use std::env::var_os;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use tinkey_core::lattice::Lattice;

/// The directory of the command, which `scripts/setup --tests` fetches. If that is missing, this says
/// that the test is skipped, and names `what`.
pub fn directory(what: &str) -> Option<PathBuf> {
    let home = || Path::new(&var_os("HOME").unwrap_or_default()).join(".cache");
    let cache =
        var_os("XDG_CACHE_HOME").filter(|dir| !dir.is_empty()).map_or_else(home, PathBuf::from);
    let cache = var_os("TINKEY_CACHE")
        .filter(|dir| !dir.is_empty())
        .map_or(cache.join("tinkey"), PathBuf::from);
    let dir = cache.join("openssl-4/bin");
    if !dir.join("openssl").exists() {
        crate::skip(
            what,
            "OpenSSL 4 is missing: `scripts/setup --bench` fetches it with micromamba",
        );
        return None;
    }
    Some(dir)
}

/// Runs the command in a directory of the test's own.
pub struct Openssl4 {
    program: PathBuf,
    dir: PathBuf,
}

impl Openssl4 {
    /// Gives `None` where [`directory`] does.
    pub fn new(what: &str, dir: &Path) -> Option<Self> {
        Some(Self { program: directory(what)?.join("openssl"), dir: dir.into() })
    }

    /// The output for these arguments, which spaces part, or the errors if it fails.
    pub fn try_run(&self, arguments: &str, input: &[u8]) -> Result<Vec<u8>, String> {
        let mut child = Command::new(&self.program)
            .args(arguments.split_whitespace())
            .current_dir(&self.dir)
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        // A command that fails early reads nothing, and its status says so.
        let _ = child.stdin.take().unwrap().write_all(input);
        let output = child.wait_with_output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr).into();
        output.status.success().then_some(output.stdout).ok_or(errors)
    }

    /// As [`Openssl4::try_run`], for a command that must succeed.
    pub fn run(&self, arguments: &str, input: &[u8]) -> Vec<u8> {
        self.try_run(arguments, input)
            .unwrap_or_else(|errors| panic!("openssl {arguments}: {errors}"))
    }
}

/// A private key as PKCS#8 that holds only its seed.
pub fn seed_as_pkcs8(lattice: Lattice, seed: &[u8]) -> Vec<u8> {
    let tagged = |tag: u8, contents: &[u8]| {
        [&[tag, i8::try_from(contents.len()).unwrap() as u8], contents].concat()
    };
    let oid = openssl::asn1::Asn1Object::from_str(lattice.descriptor().oid).unwrap();
    let algorithm = tagged(0x30, &tagged(6, oid.as_slice()));
    tagged(0x30, &[tagged(2, &[0]), algorithm, tagged(4, &tagged(0x80, seed))].concat())
}
