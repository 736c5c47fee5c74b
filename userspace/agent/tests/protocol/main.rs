//! The agent over its socket, byte by byte and through OpenSSH's tools. Confirmation depends on the
//! agent's environment, so the command's transcript `agent` tests that.

mod added;
mod destinations;
mod lock;
mod rig;
mod stored;
