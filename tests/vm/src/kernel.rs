//! The guest's kernel, which `TINKEY_GUEST` chooses, and the modules that are built for it.

use crate::checkout;
use std::path::PathBuf;
use std::process::Command;

fn setting(variable: &str) -> PathBuf {
    let script = format!(r#". "$0" && printf %s "${variable}""#);
    let output =
        Command::new("bash").args(["-c", &script]).arg(checkout("scripts/env.sh")).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().into()
}

/// A file that `scripts/module` has made, such as `module/tinkey.ko`.
pub fn built(path: &str) -> PathBuf {
    setting("modules").join(path)
}

/// The kernel's build directory.
pub fn guest_kernel() -> PathBuf {
    setting("guest_kernel")
}

/// Whether the kernel has an option, which is named without its `CONFIG_`. This may build the kernel.
pub fn kernel_has(option: &str) -> bool {
    assert!(Command::new(checkout("scripts/guest-kernel")).output().unwrap().status.success());
    let config = std::fs::read_to_string(guest_kernel().join(".config")).unwrap();
    config.lines().any(|line| line == format!("CONFIG_{option}=y"))
}

/// Where a symbol of the module lies in its section `.rodata`.
pub(crate) fn offset_of_constant(name: &str) -> u64 {
    let mut objdump = Command::new("objdump");
    objdump.args(["--syms", "--section=.rodata"]).arg(built("module/tinkey.ko"));
    let table = String::from_utf8(objdump.output().unwrap().stdout).unwrap();
    let line = table.lines().find(|line| line.ends_with(&format!(" {name}")));
    u64::from_str_radix(&line.unwrap_or_else(|| panic!("no symbol {name}"))[..16], 16).unwrap()
}
