//! Prints the register backend's assembly.

use std::process::ExitCode;
use tinkey_asmgen::{generate, Target};

fn main() -> ExitCode {
    let target = match std::env::args().nth(1).as_deref() {
        Some("kernel") => Target::Kernel,
        Some("process") => Target::Process,
        _ => {
            eprintln!("usage: tinkey-asmgen kernel|process");
            return ExitCode::FAILURE;
        }
    };
    print!("{}", generate(target));
    ExitCode::SUCCESS
}
