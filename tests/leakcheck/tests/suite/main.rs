//! The leak checker's verdict on the code that ships, and the controls that show it can fail.
//!
//! These are one program because coverage is counted over all traces.

mod curves;
mod keys;
mod module;
mod rewrap;
mod seeded;
mod source;
mod traces;
