//! The `tinkey` command. docs/cli.md is its manual.

#![deny(unsafe_code)]
// A catch-all would give a new variant the behaviour of an old one, and still compile.
#![deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]

mod agent;
mod args;
mod cert;
mod child;
mod control;
mod cpuinfo;
mod credential;
mod debuggers;
mod files;
mod flaws;
mod holder_command;
mod keys;
mod machine;
mod manual;
mod monitor;
mod operations;
mod passphrase;
mod policy;
mod process;
mod secret_file;
mod selftest;
mod session;
mod show;
mod slots;
mod speed;
mod status;
mod symmetric;
mod tpm;
mod unlock;
mod vault;
mod x509;

use anyhow::Result;
use args::{Args, Command};
use clap::Parser;
use session::Session;
use std::process::ExitCode;

fn main() -> ExitCode {
    let Args { options, command } = Args::parse();
    let session = Session::new(options);
    match process::guarded(|| run(&session, command).map_err(|error| session.explain(error))) {
        Ok(()) => ExitCode::SUCCESS,
        // What a shell reports for a program that SIGPIPE ended.
        Err(error) if error.is::<files::ClosedPipe>() => ExitCode::from(128 + libc::SIGPIPE as u8),
        Err(error) => {
            files::note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn run(session: &Session, command: Command) -> Result<()> {
    match command {
        Command::Init { kdf_memory } => vault::init(session, kdf_memory),
        Command::Unlock(args) => unlock::unlock(session, &args),
        Command::Lock => unlock::lock(),
        Command::Passwd { way_in, new_passphrase_file, kdf_memory } => {
            vault::passwd(session, &way_in, new_passphrase_file.as_deref(), kdf_memory)
        }
        Command::Rekey(way_in) => vault::rekey(session, &way_in),
        Command::Slot(command) => slots::slot(session, &command),
        Command::Status(args) => status::status(session, &args),
        Command::Selftest(args) => selftest::selftest(session, &args),
        Command::Keygen { name, key_type, length, rules } => {
            keys::keygen(session, &name, key_type, length, &rules.policy())
        }
        Command::Import(args) => keys::import(session, &args),
        Command::Restrict { name, rules } => control::restrict(session, &name, &rules.policy()),
        Command::Revoke(args) => control::revoke(session, &args),
        Command::Show { name, json } => show::show(session, &name, json),
        Command::Rename { old, new } => keys::rename(session, &old, &new),
        Command::List { json } => keys::list(session, json),
        Command::Pubkey { name, format, output } => keys::pubkey(session, &name, format, &output),
        Command::Delete { name } => keys::delete(session, &name),
        Command::Sign { message, output } => operations::sign(session, &message, &output),
        Command::Verify { message, signature } => operations::verify(session, &message, &signature),
        Command::Encrypt(args) => symmetric::encrypt(session, &args),
        Command::Decrypt(args) => operations::decrypt(session, &args),
        Command::Mac(args) => symmetric::mac(session, &args),
        Command::Derive { key, peer, output } => operations::derive(session, &key, &peer, &output),
        Command::Encapsulate(args) => operations::encapsulate(session, &args),
        Command::Decapsulate { key, output, file } => {
            operations::decapsulate(session, &key, &file, &output)
        }
        Command::Cert(command) => cert::cert(session, command),
        Command::Agent { socket, keys } => agent::agent(session, &socket, keys),
        Command::Speed(args) => speed::speed(session, &args),
        Command::Completions { shell } => manual::completions(shell),
        Command::ManPages { dir } => manual::man_pages(&dir),
    }
}
