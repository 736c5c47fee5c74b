//! `agent`: serves the store's keys, and those from `ssh-add`, until a signal ends it.

use crate::session::Session;
use crate::{files, process};
use anyhow::Result;
use std::path::Path;
use tinkey_agent::{Agent, Socket};

pub fn agent(session: &Session, path: &Path, names: Vec<String>) -> Result<()> {
    let report = |error: &anyhow::Error| files::note(format_args!("error: {error:#}"));
    let agent = Agent::new(session.hsm()?, session.store()?, names, report)?;
    // `ssh-add` sends keys in plaintext.
    process::avoid_swap();
    // Before any thread starts, so that each inherits it.
    process::finish_undisturbed();
    let socket = Socket::bind(path)?;
    agent.spawn(&socket)?;
    files::note(format_args!("Listening on {}.", path.display()));
    process::wait_for_signal();
    Ok(())
}
