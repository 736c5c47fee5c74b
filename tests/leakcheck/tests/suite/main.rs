//! The leak checker's verdict on the code that ships, and the controls that show it can fail.
//!
//! These are one program because coverage is counted over all traces.

mod assembler;
mod curves;
mod debugreg;
mod exchange;
mod forms;
mod keys;
mod lattices;
mod model;
mod module;
mod native;
mod rewrap;
mod secrets;
mod seeded;
mod seeded_avx512;
mod seeded_ifma;
mod seeded_lattices;
mod source;
mod tables;
mod traces;
