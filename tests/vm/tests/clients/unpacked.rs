//! The servers and pkcs11-provider, which `scripts/setup --tests` only unpacks.

use std::process::Command;
use std::sync::LazyLock;
use tinkey_vm::checkout;

/// Their root on the host. The first use sets them up.
pub static UNPACKED: LazyLock<String> = LazyLock::new(|| {
    let script = "scripts/setup --tests && . scripts/env.sh && printf %s \"$cache\"";
    let setup = Command::new("bash").args(["-c", script]).current_dir(checkout("")).output();
    let setup = setup.unwrap();
    assert!(setup.status.success(), "{}", String::from_utf8_lossy(&setup.stderr));
    String::from_utf8(setup.stdout).unwrap() + "/clients"
});
