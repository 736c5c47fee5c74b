//! The `tinkey` command as users run it, on the unprotected engine.

mod crashes;
mod holder_command;
mod process;
mod sandbox;
mod scale;
mod selftest;
mod swtpm;
mod terminal;
mod transcripts;
