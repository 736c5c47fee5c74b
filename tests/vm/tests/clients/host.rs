//! A scratch directory on the host, with a store that the library opens with the unprotected engine.

use std::process::{Command, Stdio};
use tempfile::TempDir;
use tinkey_vm::checkout;

pub struct Host(TempDir);

impl Host {
    pub fn new() -> Self {
        // This builds the command and the library.
        drop(tinkey_vm::runner());
        let host = Self(TempDir::new().unwrap());
        host.check("echo throwaway >passphrase; tinkey init --kdf-memory 1");
        host
    }

    /// Runs a script with `bash -e`, in which `p11` is `pkcs11-tool` on the library. Gives the exit
    /// status, the standard output, and the standard error.
    pub fn run(&self, script: &str) -> (i32, String, String) {
        let programs = checkout("target/release").display().to_string();
        let script = format!("p11=(pkcs11-tool --module /usr/lib/tinkey/libtinkey_pkcs11.so)\np11() {{ \"${{p11[@]}}\" \"$@\"; }}\n{script}");
        let mut bash = Command::new("bash");
        bash.args(["-eo", "pipefail", "-c", &script.replace("/usr/lib/tinkey", &programs)]);
        bash.current_dir(&self.0).stdin(Stdio::null()).env_clear().env("HOME", self.0.path());
        bash.env("PATH", format!("{programs}:/usr/bin:/usr/sbin:/bin"));
        bash.env("TINKEY_STORE", "store").env("TINKEY_PASSPHRASE_FILE", "passphrase");
        let output = bash
            .env("TINKEY_UNPROTECTED", "1")
            .env("TINKEY_PKCS11_CONFIG", "/dev/null")
            .output()
            .unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|text| String::from_utf8_lossy(&text).into_owned());
        (output.status.code().unwrap_or(-1), stdout, stderr)
    }

    #[track_caller]
    pub fn check(&self, script: &str) -> String {
        let (status, stdout, stderr) = self.run(script);
        assert_eq!(status, 0, "{script}\n{stdout}{stderr}");
        stdout
    }

    /// The class, label and ID of each object, sorted.
    pub fn objects(&self) -> Vec<String> {
        let listing = self.check("p11 --list-objects");
        let mut objects: Vec<String> = Vec::new();
        for line in listing.lines() {
            let words: Vec<_> = line.split_whitespace().collect();
            match (line.starts_with(' '), &words[..]) {
                (false, [class @ ("Private" | "Public" | "Certificate" | "Data"), ..]) => {
                    objects.push((*class).into())
                }
                (true, ["label:" | "ID:", value @ ..]) => {
                    *objects.last_mut().unwrap() += &format!(" {}", value.join(" "))
                }
                _ => {}
            }
        }
        objects.sort();
        objects
    }
}
