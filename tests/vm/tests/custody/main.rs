//! Custody of the master key: each defence in the guest, beside a control that shows its hazard.
//!
//! The module is the one that ships. The hazards come from `tests/vm/hazards`.

mod breakpoints;
mod cfi;
mod clearing;
mod healing;
mod hotplug;
mod idle;
mod keys;
mod kprobes;
mod loading;
mod log;
mod neighbours;
mod nmi;
mod requests;
mod rig;
mod selftest;
mod switches;
mod traces;
mod unloading;
