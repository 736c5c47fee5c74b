//! The `tinkey` command as users run it, on the unprotected engine.

mod crashes;
mod process;
mod sandbox;
mod terminal;
mod transcripts;
