//! What `scripts/kbuild` says of kernels that cannot have the module, on made-up headers and tools.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use tempfile::TempDir;

const CONFIG: &str = "# Linux/x86 7.3.4 Kernel Configuration
CONFIG_RUSTC_VERSION_TEXT=\"rustc 1.85.1 (made up)\"
CONFIG_BINDGEN_VERSION_TEXT=\"bindgen 0.0.1\"
CONFIG_X86_64=y
CONFIG_MODULES=y
CONFIG_RUST=y
CONFIG_KPROBES=y
CONFIG_PERF_EVENTS=y
CONFIG_MITIGATION_RETHUNK=y
CONFIG_SMP=y
CONFIG_CRYPTO_LIB_SHA1=y
CONFIG_CRYPTO_LIB_SHA256=y
CONFIG_CRYPTO_LIB_SHA512=m
";

/// Headers that pass. The right rustc is second on `PATH`, as Debian's is behind rustup's.
struct Machine(TempDir);

impl Machine {
    fn new() -> Self {
        let machine = Self(TempDir::new().unwrap());
        machine.write("kdir/.config", CONFIG);
        machine.write("kdir/Makefile", "modules:\n\t@echo LLVM=$(LLVM) CC=$(CC) $(RUSTC)\n");
        for empty in ["Module.symvers", "rust/libkernel.rmeta", "scripts/target.json"] {
            machine.write(&format!("kdir/{empty}"), "");
        }
        machine.tool("first/rustc", "rustc 1.95.0");
        machine.tool("second/rustc", "rustc 1.85.1 (made up)");
        machine
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    }

    fn tool(&self, name: &str, answer: &str) {
        self.write(name, &format!("#!/bin/sh\necho '{answer}'\n"));
    }

    fn remove(&self, name: &str) {
        fs::remove_file(self.0.path().join(name)).unwrap();
    }

    fn build(&self, source: &str) -> Result<String, String> {
        let dir = self.0.path().display();
        let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/kbuild"))
            .args(["kdir", "modules"])
            .current_dir(&self.0)
            .env("PATH", format!("{dir}/first:{dir}/second:/usr/bin:/bin"))
            .env("TINKEY_CACHE", format!("{dir}/cache"))
            .env("TINKEY_KERNEL_SOURCE", source)
            .output()
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        output.status.success().then(|| text(output.stdout)).ok_or(text(output.stderr))
    }

    #[track_caller]
    fn refuses(&self, words: &str) {
        let message = self.build("").unwrap_err();
        assert!(message.contains(words), "{message}");
    }
}

/// One test, because a script cannot be run while another thread's child has it open for writing.
#[test]
fn each_lack_is_refused_with_its_fix() {
    let machine = Machine::new();
    assert!(machine.build("").unwrap().ends_with("/second/rustc\n"));

    for option in CONFIG.lines().filter_map(|line| line.strip_suffix("=y")) {
        let without = CONFIG.replace(&format!("{option}=y"), &format!("# {option} is not set"));
        machine.write("kdir/.config", &without);
        machine.refuses(&format!("lacks {option}, "));
    }
    machine.write("kdir/.config", &format!("{CONFIG}CONFIG_LTO=y\n"));
    machine.refuses("has CONFIG_LTO, which may inline");
    for version in ["7.2.12", "7.3.0-rc1"] {
        machine.write("kdir/.config", &CONFIG.replace("7.3.4", version));
        machine.build("").unwrap();
    }
    for version in ["6.12.117", "7.1.9", "7.20.1", "7.30.1", "7.4.0", "17.2.0"] {
        machine.write("kdir/.config", &CONFIG.replace("7.3.4", version));
        machine.refuses(&format!("is {version}: boot another"));
    }
    machine.remove("kdir/.config");
    machine.refuses("apt install linux-headers-");

    let machine = Machine::new();
    machine.remove("second/rustc");
    machine.refuses("built with rustc 1.85.1 (made up), which is not on PATH");
    machine.refuses("first/rustc is rustc 1.95.0");

    let machine = Machine::new();
    machine.remove("kdir/rust/libkernel.rmeta");
    machine.refuses("set TINKEY_KERNEL_SOURCE");
    machine.write("source/Makefile", "kernelversion:\n\t@echo 7.3.8\n");
    assert!(machine.build("source").unwrap_err().contains("is 7.3.8: name the source"));
    machine
        .write("kdir/include/generated/package.h", "#define LINUX_PACKAGE_ID \" Debian 7.3.4-1\"");
    for package in ["", "installed 7.3.8-1", "installed 7.3.4-2", "config-files 7.3.4-1"] {
        machine.tool("first/dpkg-query", package);
        machine.refuses("apt install linux-source-7.3=7.3.4-1");
    }
    machine.tool("first/dpkg-query", "installed 7.3.4-1");
    machine.refuses("apt install bindgen");
    machine.tool("first/bindgen", "bindgen 0.0.1");
    machine.refuses("apt install rust-src");
    machine.write("kdir/.config", &CONFIG.replace("7.3.4", "7.2.9"));
    machine
        .write("kdir/include/generated/package.h", "#define LINUX_PACKAGE_ID \" Debian 7.2.9-1\"");
    machine.refuses("apt install linux-source-7.2=7.2.9-1");

    a_kernel_from_clang_takes_the_same_clang();
}

fn a_kernel_from_clang_takes_the_same_clang() {
    let machine = Machine::new();
    let uses = |tools: &str| assert_eq!(machine.build("").unwrap().find(tools), Some(0), "{tools}");
    uses("LLVM= CC=cc ");

    let clang = format!("{CONFIG}CONFIG_CC_IS_CLANG=y\nCONFIG_CLANG_VERSION=990107\n");
    machine.write("kdir/.config", &clang);
    machine.tool("first/clang", "98.1.0");
    machine.refuses("built with Clang 99, which is not on PATH: apt install clang-99");
    machine.tool("second/clang-99", "99.1.2");
    uses("LLVM= CC=clang-99 ");

    machine.write("kdir/.config", &format!("{clang}CONFIG_LD_IS_LLD=y\n"));
    for tool in ["ld.lld", "llvm-ar", "llvm-nm", "llvm-objcopy"] {
        machine.refuses(&format!("{tool}-99 is not on PATH: apt install lld-99 llvm-99"));
        machine.tool(&format!("second/{tool}-99"), "");
        machine.tool(&format!("first/{tool}"), "");
    }
    uses("LLVM=-99 ");
    machine.remove("second/clang-99");
    machine.tool("first/clang", "99.0.0");
    uses("LLVM=1 ");
}
