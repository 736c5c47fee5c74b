//! Generates the register backend's assembly.

use std::path::PathBuf;
use std::{env, fs, io};
use tinkey_asmgen::{generate, Target};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("slice.s"), generate(Target::Process))
}
