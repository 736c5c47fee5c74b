//! `completions` and `man-pages`, both from the definition of the command line.

use crate::args::Args;
use crate::files;
use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;
use std::path::Path;

pub fn completions(shell: Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "tinkey", &mut script);
    files::print(script)
}

pub fn man_pages(dir: &Path) -> Result<()> {
    clap_mangen::generate_to(Args::command(), dir)
        .with_context(|| format!("cannot write to {}", dir.display()))
}
