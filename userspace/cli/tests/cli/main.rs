//! The `tinkey` command as users run it, on the unprotected engine.

mod crashes;
mod process;
mod sandbox;
mod scale;
mod selftest;
mod terminal;
mod transcripts;
