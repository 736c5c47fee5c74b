//! The leak checker's verdict on the code that ships, and the controls that show it can fail.
//!
//! These are one program because coverage is counted over all traces.

mod assembler;
mod curves;
mod debugreg;
mod keys;
mod module;
mod rewrap;
mod seeded;
mod source;
mod traces;
