//! Keys on the curves, with OpenSSL as the other party.

mod cli;
mod dumps;
