//! Replays tests/transcripts. `$ ` starts a command, and `# ` a comment. The lines below a command
//! are its output, then its exit status in brackets unless that is 0. The warning of
//! `--unprotected` is left out. With `TINKEY_BLESS=1`, what happens is written back, for review.

use crate::sandbox::Sandbox;
use crate::swtpm::Swtpm;
use std::path::Path;
use std::{env, fs};

fn replay(name: &str, sandbox: Sandbox) {
    let path = format!("{}/tests/transcripts/{name}.txt", env!("CARGO_MANIFEST_DIR"));
    let expected = fs::read_to_string(&path).unwrap();
    let mut actual = Vec::new();
    for line in expected.lines() {
        if let Some(script) = line.strip_prefix("$ ") {
            let (status, output) = sandbox.run(script);
            let shown =
                |line: &&str| !line.is_empty() && !line.starts_with("warning: --unprotected");
            actual.push(line.to_owned());
            actual.extend(output.lines().filter(shown).map(String::from));
            actual.extend((status != 0).then(|| format!("[{status}]")));
        } else if line.is_empty() || line.starts_with("# ") {
            actual.push(line.into());
        }
    }
    let actual = actual.join("\n") + "\n";
    if env::var_os("TINKEY_BLESS").is_some() {
        return fs::write(path, actual).unwrap();
    }
    fs::write(sandbox.path("actual"), &actual).unwrap();
    assert!(actual == expected, "{}", sandbox.run(&format!("diff -u '{path}' actual")).1);
}

#[test]
fn vault() {
    replay("vault", Sandbox::new());
}

#[test]
fn rekey() {
    replay("rekey", Sandbox::with_key());
}

#[test]
fn slots() {
    replay("slots", Sandbox::with_key());
}

#[test]
fn tpm() {
    let sandbox = Sandbox::with_key();
    let _tpm = Swtpm::start(&sandbox);
    replay("tpm", sandbox);
}

#[test]
fn backup() {
    replay("backup", Sandbox::with_key());
}

#[test]
fn options() {
    replay("options", Sandbox::with_key());
}

#[test]
fn keys() {
    replay("keys", Sandbox::with_key());
}

#[test]
fn policy() {
    replay("policy", Sandbox::with_key());
}

#[test]
fn revoke() {
    replay("revoke", Sandbox::with_key());
}

#[test]
fn rename() {
    replay("rename", Sandbox::with_key());
}

#[test]
fn monitoring() {
    replay("monitoring", Sandbox::with_key());
}

#[test]
fn import() {
    replay("import", Sandbox::with_key());
}

#[test]
fn forms() {
    replay("forms", Sandbox::with_key());
}

#[test]
fn curves() {
    replay("curves", Sandbox::with_key());
}

#[test]
fn cert() {
    replay("cert", Sandbox::with_key());
}

#[test]
fn agent() {
    replay("agent", Sandbox::with_key());
}

#[test]
fn operations() {
    replay("operations", Sandbox::with_key());
}

#[test]
fn secret() {
    replay("secret", Sandbox::with_key());
}

#[test]
fn lattice() {
    let Some(dir) = tinkey_oracle::openssl4::directory("ML-DSA and ML-KEM") else { return };
    let sandbox = Sandbox::with_key();
    std::os::unix::fs::symlink(dir.join("openssl"), sandbox.path("openssl4")).unwrap();
    replay("lattice", sandbox);
}

#[test]
fn missing_device() {
    if Path::new("/dev/tinkey").exists() {
        return tinkey_oracle::skip("a missing device", "this machine has /dev/tinkey");
    }
    replay("missing-device", Sandbox::with_key());
}
